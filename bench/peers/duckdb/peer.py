"""DuckDB on one thread, from file to file, in a connection that stays open. Arguments: job, input, output."""

import importlib
import json
import sys
import time

# By name, so that the type checker does not need DuckDB.
duckdb = importlib.import_module("duckdb")

# The columns are declared, so nothing is sniffed. Stamps stay whole numbers, which is DuckDB's cheapest form.
COLUMNS = "columns = {ts: 'BIGINT', sensorID: 'VARCHAR', flowrate: 'DOUBLE'}"
QUERIES = {
    "json-filter": f"""
        COPY (SELECT * FROM read_json($source, format = 'newline_delimited', {COLUMNS}) WHERE flowrate > 500)
        TO $target (FORMAT json)""",
    "csv-mean": f"""
        COPY (SELECT ts // 300000 * 300000 AS start, sensorID, avg(flowrate) AS mean
              FROM read_csv($source, auto_detect = false, header = true, {COLUMNS}) GROUP BY ALL)
        TO $target (FORMAT csv)""",
    "parquet": """
        COPY (SELECT * FROM read_parquet($source) WHERE flowrate > 999.9 OR sensorID = 's5x')
        TO $target (FORMAT json)""",
}


def main(job: str, source: str, target: str) -> None:
    connection = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
    connection.execute("SET enable_progress_bar = false")
    print("ready\nloaded", flush=True)
    for _ in sys.stdin:
        wall, cpu = time.perf_counter(), time.process_time()
        (count,) = connection.execute(QUERIES[job], {"source": source, "target": target}).fetchone()
        seconds, cpu_seconds = time.perf_counter() - wall, time.process_time() - cpu
        print(json.dumps({"seconds": seconds, "cpu_seconds": cpu_seconds, "count": count}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
