//! Parquet, against DuckDB, pyarrow and pandas.

use crate::connectors::{EVERY_TYPE, EVERY_TYPE_STREAM, reload, shows, start_controlled};
use crate::support::{Folder, Ran, Running, eventually, root};
use std::io::{Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};

const NUMBERS: &str = "stream r { time ts; int n; string room; }";

pub fn try_python(folder: &Path, code: &str) -> Result<String, String> {
    let mut python = Command::new("python3");
    python.args(["-c", code]).current_dir(folder).env("PYTHONPATH", root().join("target/peers/python"));
    let ran = Ran::from(python.output().unwrap());
    if ran.status == 0 { Ok(ran.stdout) } else { Err(ran.stderr) }
}

#[track_caller]
fn python(folder: &Folder, code: &str) -> String {
    try_python(&folder.path(""), code).unwrap_or_else(|complaint| panic!("{complaint}"))
}

fn run(folder: &Folder, network: &str) -> Ran {
    folder.write("once.mdsl", network);
    folder.dsm("run once.mdsl")
}

/// The numbers in files, one a line. It is empty while they cannot be read.
fn read_numbers(folder: &Folder, glob: &str) -> String {
    run(folder, &format!(r#"stream r {{ int n; }} r s = in("{glob}"); out("-", payload: n, s);"#)).stdout
}

fn lines(numbers: impl Iterator<Item = u64>) -> String {
    numbers.map(|n| format!("{n}\n")).collect()
}

fn records(numbers: impl Iterator<Item = u64>) -> String {
    numbers.map(|n| format!("{{\"ts\":{},\"n\":{n},\"room\":\"r{}\"}}\n", 1_700_000_000 + n, n % 3)).collect()
}

fn write_every_type(folder: &Folder) {
    folder.write("all.jsonl", EVERY_TYPE);
    run(folder, &format!(r#"{EVERY_TYPE_STREAM} r s = in("all.jsonl"); out("all.parquet", s); archive("kept", s);"#))
        .ok();
}

#[test]
fn every_type_comes_back_from_an_output_and_from_an_export() {
    let folder = Folder::with(&[]);
    write_every_type(&folder);
    let exported = folder.command("archive export kept --format parquet").output().unwrap().stdout;
    std::fs::write(folder.path("exported"), exported).unwrap();
    for name in ["all.parquet", "exported"] {
        assert_eq!(run(&folder, &format!(r#"{EVERY_TYPE_STREAM} r s = in("{name}"); out("-", s);"#)).ok(), EVERY_TYPE);
    }
    let members = r#"stream r { string name from "/slot/name"; float first from "/list/0"; string file from $file; }
                     r s = in("all.parq*"); out("-", payload: {name: name, first: first, file: file}, s);"#;
    assert!(run(&folder, members).ok().starts_with(r#"{"name":"a","first":1.5,"file":"all.parquet"}"#));
}

#[test]
#[ignore = "needs DuckDB and pyarrow in target/peers/python"]
fn duckdb_and_pyarrow_read_every_type() {
    let folder = Folder::with(&[]);
    write_every_type(&folder);
    let code = r#"
import duckdb, pyarrow.parquet as pq
table = pq.read_table("all.parquet")
print(*table.schema.types, sep="; ")
print(table.column("list").to_pylist(), table.column("raw")[0].as_py())
print(duckdb.sql("SELECT epoch_ms(ts), n, took, list, slot.name FROM 'all.parquet' WHERE x < 1 OR x IS NULL").fetchall())"#;
    let expected = "timestamp[ms, tz=UTC]; int64; double; bool; string; timestamp[ms, tz=UTC]; double; binary; \
        list<element: double>; struct<name: string, start: timestamp[ms, tz=UTC]>\n\
        [[1.5, None], None, []] b'\\x00\\xff\\x10'\n\
        [(1801627506789, -9223372036854775808, 90.5, [1.5, None], 'a'), (1801627507000, None, None, None, None)]\n";
    assert_eq!(python(&folder, code), expected);
}

#[test]
#[ignore = "needs DuckDB, pyarrow and pandas in target/peers/python"]
fn every_codec_and_encoding_gives_what_the_same_rows_give_as_json() {
    let folder = Folder::with(&[]);
    python(
        &folder,
        r#"
import duckdb, json, random, pyarrow as pa, pyarrow.parquet as pq
random.seed(1)
maybe = lambda value: value if random.random() < 0.9 else None
items = lambda make: maybe([maybe(make()) for _ in range(random.randrange(3))])
rows = [dict(ts=1700000000000 + 500 * n, n=maybe(n), x=maybe(n / 8), ok=maybe(n % 2 == 0), room=maybe(f"küche {n % 7}"),
             grid=items(lambda: items(lambda: n)), slots=items(lambda: dict(a=maybe(n), b=items(lambda: "b")))) for n in range(5000)]
open("rows.jsonl", "w").writelines(json.dumps(row) + "\n" for row in rows)
table = pa.Table.from_pylist(rows)
stamped = lambda unit: table.set_column(0, "ts", table["ts"].cast(pa.timestamp("ms", "UTC")).cast(pa.timestamp(unit, "UTC")))
for codec in ["none", "snappy", "gzip", "zstd", "lz4", "brotli"]:
    pq.write_table(stamped("ms"), f"{codec}.parquet", compression=codec, row_group_size=1500, data_page_size=500)
pq.write_table(stamped("ns"), "int96.parquet", use_deprecated_int96_timestamps=True, use_compliant_nested_type=False)
pq.write_table(stamped("us"), "v2.parquet", data_page_version="2.0", use_dictionary=False,
               column_encoding=dict(ts="DELTA_BINARY_PACKED", x="BYTE_STREAM_SPLIT", room="DELTA_BYTE_ARRAY"))
stamped("ns").to_pandas().to_parquet("pandas.parquet")
duckdb.sql("COPY (FROM 'v2.parquet') TO 'duck.parquet'")
duckdb.sql("COPY (FROM 'v2.parquet') TO 'duck2.parquet' (PARQUET_VERSION v2, COMPRESSION zstd)")"#,
    );
    for fields in ["int n; float x; bool ok; string room;", "[[int]] grid; [slot] slots;"] {
        let stream = format!("stream slot {{ int a; [string] b; }} stream r {{ time ts; {fields} }}");
        let read =
            |name: &str| run(&folder, &format!(r#"{stream} r s = in("{name}"); out("-", s); out("again.pq", s);"#));
        let expected = read("rows.jsonl").ok();
        std::fs::rename(folder.path("again.pq"), folder.path("own.parquet")).unwrap();
        for name in ["none", "snappy", "gzip", "zstd", "lz4", "int96", "v2", "pandas", "duck", "duck2", "own"] {
            assert!(read(&format!("{name}.parquet")).ok() == expected, "{name}, {fields}");
        }
        read("brotli.parquet").says(1, &["Brotli"]);
    }
    let same = "import pyarrow.parquet as pq; a, b = (pq.read_table(n, columns=['grid', 'slots']).to_pylist() \
                for n in ['own.parquet', 'none.parquet']); print(a == b)";
    assert_eq!(python(&folder, same), "True\n");
}

#[test]
#[ignore = "needs DuckDB, pyarrow and pandas in target/peers/python"]
fn the_types_of_other_programs_are_inferred_and_read() {
    let folder = Folder::with(&[]);
    python(
        &folder,
        r#"
import duckdb, decimal, pandas as pd, numpy as np, pyarrow as pa, pyarrow.parquet as pq
duckdb.sql("""COPY (SELECT TIMESTAMP '2027-07-01 12:00:00.1239' AS taken, -1.25::DECIMAL(4,2) AS a, 0.001::DECIMAL(18,3) AS b,
  -12345678901234567890.5::DECIMAL(38,1) AS c, 21.3::FLOAT AS "Temp (C)", 4000000000::UINTEGER AS u, DATE '2027-01-02' AS day,
  TIME '01:30:00.5' AS clock, INTERVAL 26 HOUR AS took, '00112233-4455-6677-8899-aabbccddeeff'::UUID AS id,
  MAP {'k': 1} AS tags, {'Start Time': 1} AS part) TO 'duck.parquet'""")
pd.DataFrame(dict(wait=pd.to_timedelta([1.5], unit="s"), half=np.array([-1.5], "float16"), nan=[np.nan], kind=pd.Categorical(["a"])),
             index=pd.DatetimeIndex(["2027-01-01"], tz="Europe/Oslo")).to_parquet("pandas.parquet")
pq.write_table(pa.table(dict(ts=pa.array([0], pa.timestamp("s", "UTC")),
                             wide=pa.array([decimal.Decimal("-1e50")], pa.decimal256(60, 2)))), "arrow.parquet")"#,
    );
    let inferred_rows =
        |name: &str| run(&folder, &folder.dsm(&format!("infer {name}.parquet --zone Europe/Oslo")).ok()).ok();
    let duck = r#"{"ts":"2027-07-01T10:00:00.123Z","a":-1.25,"b":0.001,"c":-1.2345678901234567e+19,"temp_c":21.3,"u":4000000000,"day":"2027-01-01T23:00:00.000Z","clock":5400.5,"took":93600.0,"id":"00112233-4455-6677-8899-aabbccddeeff","tags":"{\"k\":1}","part":{"start_time":1}}"#;
    assert_eq!(inferred_rows("duck").trim(), duck);
    assert_eq!(
        inferred_rows("pandas").trim(),
        r#"{"ts":"2026-12-31T23:00:00.000Z","wait":1.5,"half":-1.5,"nan":null,"kind":"a"}"#
    );
    let wide: serde_json::Value = serde_json::from_str(&inferred_rows("arrow")).unwrap();
    assert!((wide["wide"].as_f64().unwrap() / -1e50 - 1.0).abs() < 1e-12, "{wide}");
}

#[test]
fn damage_anywhere_is_an_error_or_goes_unnoticed_but_is_never_a_panic() {
    let folder = Folder::with(&[]);
    write_every_type(&folder);
    let whole = std::fs::read(folder.path("all.parquet")).unwrap();
    let read = |bytes: &[u8]| {
        std::fs::write(folder.path("bad.parquet"), bytes).unwrap();
        run(&folder, &format!(r#"{EVERY_TYPE_STREAM} r s = in("bad.parquet"); out("/dev/null", s);"#))
    };
    read(&whole[..whole.len() - 1]).says(1, &["bad.parquet", "no footer"]);
    read(b"").says(1, &["it is empty"]);
    read(b"a,b\n1,2\n").says(1, &["not a Parquet file"]);
    let mut random = fastrand::Rng::with_seed(1);
    let mut failures = 0;
    for _ in 0..100 {
        let mut bytes = whole.clone();
        (0..3).for_each(|_| bytes[random.usize(..whole.len())] = random.u8(..));
        let ran = read(&bytes);
        assert!(ran.status == 0 || (ran.status == 1 && ran.stderr.contains("bad.parquet")), "{ran:?}");
        assert!(!ran.stderr.contains("panicked"), "{ran:?}");
        failures += ran.status;
    }
    assert!(failures > 30);
}

#[test]
#[ignore = "needs pyarrow in target/peers/python"]
fn a_page_whose_checksum_is_wrong_is_an_error() {
    let folder = Folder::with(&[]);
    let code = r#"
import pathlib, pyarrow as pa, pyarrow.parquet as pq
pq.write_table(pa.table(dict(room=["kitchen"])), "a.parquet", compression="none", write_page_checksum=True)
path = pathlib.Path("a.parquet")
path.write_bytes(path.read_bytes().replace(b"kitchen", b"kitchem"))"#;
    python(&folder, code);
    run(&folder, r#"stream r { string room; } r s = in("a.parquet"); out("-", s);"#)
        .says(1, &["`room`", "damaged", "CRC"]);
}

#[test]
fn files_by_field_are_merged_by_time_and_a_failed_run_leaves_the_old_ones() {
    let folder = Folder::with(&[("n.jsonl", &records(0..9000))]);
    let write = format!(r#"{NUMBERS} r s = in("n.jsonl"); out("{{room}}.parquet", s); out("all.pq", s);"#);
    run(&folder, &write).ok();
    let merged = format!(r#"{NUMBERS} r s = in("r*.parquet"); out("-", payload: n, s);"#);
    assert!(run(&folder, &merged).ok() == lines(0..9000));
    folder.write("n.jsonl", &(records(0..5) + "nonsense\n"));
    folder.write("n.mdsl", &write);
    folder.dsm("run n.mdsl --strict").says(1, &["left as"]);
    assert!(read_numbers(&folder, "all.pq") == lines(0..9000));
    assert_eq!(read_numbers(&folder, "r*.parquet").lines().count(), 9000);
    run(&folder, &write).ok();
    assert_eq!(read_numbers(&folder, "all.pq"), lines(0..5));
}

#[test]
fn appending_keeps_a_file_small_and_mends_a_torn_end() {
    let folder = Folder::with(&[]);
    let append = |numbers| {
        folder.write("n.jsonl", &records(numbers));
        run(&folder, &format!(r#"{NUMBERS} r s = in("n.jsonl"); out("log.parquet", append: true, s);"#)).ok();
    };
    (0..30).for_each(|n| append(n..n + 1));
    assert!(folder.path("log.parquet").metadata().unwrap().len() < 4000);
    folder.append("log.parquet", "half a row group, PAR1 and more");
    append(30..31);
    assert_eq!(read_numbers(&folder, "log.parquet"), lines(0..31));
    let other = r#"stream r { int n; } r s = in("n.jsonl"); out("log.parquet", append: true, s);"#;
    run(&folder, other).says(1, &["cannot append to log.parquet", "`ts, n, room`"]);
}

#[test]
fn a_live_output_is_readable_as_it_grows_and_an_edit_sets_the_old_columns_aside() {
    let network = |step: &str| format!(r#"stream r {{ int n; }} r s = in("-"); s |> {step} |> out("log.parquet");"#);
    let (folder, mut dsm) = start_controlled(&network("filter(n > 0)"));
    let mut input = dsm.0.stdin.take().unwrap();
    let mut arrives = |n: u64, expected: &str| {
        writeln!(input, "{{\"n\":{n}}}").unwrap();
        eventually(expected, || read_numbers(&folder, "log.parquet") == expected);
    };
    arrives(1, "1\n");
    reload(&folder, &network("filter(n > 1)"));
    arrives(2, "1\n2\n");
    reload(&folder, &network("map(m = n)"));
    arrives(3, "3\n");
    shows(&folder, "err", "log.old-1.parquet");
    assert_eq!(read_numbers(&folder, "log.old-1.parquet"), "1\n2\n");
    std::fs::rename(folder.path("log.parquet"), folder.path("rotated")).unwrap();
    arrives(4, "4\n");
}

#[test]
fn crashes_between_parquet_files_lose_and_repeat_nothing() {
    const ROWS: u64 = 60_000;
    let folder = Folder::with(&[("n.jsonl", &records(0..ROWS)), ("copy.parquet", "the last good output")]);
    run(&folder, &format!(r#"{NUMBERS} r s = in("n.jsonl"); out("in.parquet", s);"#)).ok();
    let outputs = r#"out("-", s); out("copy.parquet", s); out("{room}.parquet", append: true, s);"#;
    folder.write("n.mdsl", &format!(r#"{NUMBERS} r s = in("in.parquet"); {outputs}"#));
    let arguments = "run n.mdsl --state state --checkpoint-every 20ms";
    for _ in 0..3 {
        let mut dsm = Running(folder.command(arguments).stdout(Stdio::piped()).spawn().unwrap());
        for _ in 0..8 {
            dsm.0.stdout.as_mut().unwrap().read_exact(&mut [0; 32 << 10]).unwrap();
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
    }
    assert_eq!(folder.read("copy.parquet"), "the last good output");
    folder.dsm(arguments).ok();
    assert!(read_numbers(&folder, "copy.parquet") == lines(0..ROWS));
    assert!(read_numbers(&folder, "r1.parquet") == lines((1..ROWS).step_by(3)));
}

#[test]
fn what_parquet_cannot_do_is_refused() {
    let folder = Folder::with(&[("n.jsonl", &records(0..1))]);
    let write = |call: &str| run(&folder, &format!(r#"{NUMBERS} r s = in("n.jsonl"); {call};"#));
    write(r#"out("-", format: parquet, s)"#).says(2, &["Parquet is for files only"]);
    write(r#"out("a.parquet.gz", s)"#).says(2, &["cannot be gzipped"]);
    write(r#"out("a.parquet", payload: n, s)"#).says(2, &["`payload` does not apply to Parquet"]);
    write(r#"out("a.parquet", s)"#).ok();
    let read = |call: &str| run(&folder, &format!(r#"stream r {{ int nn; }} r s = {call}; out("-", s);"#));
    read(r#"in("a.parquet", follow: true)"#).says(2, &["`follow` does not apply to Parquet"]);
    read(r#"in("a.parquet")"#).says(1, &["there is no column `nn`", "did you mean `n`"]);
}
