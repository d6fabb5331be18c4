#!/usr/bin/env python3
"""Scores std/g36 on LBNL's labelled air handlers.

Give it a folder with the four files, gzipped. It writes a Brick model of their columns, and runs one network on all
four with the default options. A day is flagged if any condition is a fault in it. Only the scoring reads the labels.

    File        Faulty days found   Healthy days flagged
    MZVAV-2-1    1 of 2             1 of 13
    MZVAV-2-2   11 of 13            0 of 13
    SZCAV        8 of 14            1 of 1
    SZVAV        6 of 7             0 of 4

FC6, FC14 and FC15 are `missing` throughout, and so is FC1 in the last two files, since the data lacks their points.
FC4's rule for a travelling damper was chosen with these files in view. Without it, a third healthy day is flagged.

The data and its labels are by G. Lin and R. Mitchell, LBNL, 2019, doi:10.25984/1824861.
"""

import argparse
import csv
import gzip
import shutil
import subprocess
import tempfile
from collections import defaultdict
from datetime import datetime
from pathlib import Path

FILES = ["MZVAV-2-1", "MZVAV-2-2", "SZCAV", "SZVAV"]
LABEL = "Fault Detection Ground Truth"
PREFIXES = """@prefix brick: <https://brickschema.org/schema/Brick#> .
@prefix ref: <https://brickschema.org/schema/Brick/ref#> .
@prefix unit: <http://qudt.org/vocab/unit/> .
@prefix : <urn:lbnl:> .
"""
# For each column: the class of the part that has the point, the point's class, and its unit.
POINTS = {
    "AHU: Supply Air Temperature": (None, "Supply_Air_Temperature_Sensor", "DEG_F"),
    "AHU: Supply Air Temperature Set Point": (None, "Supply_Air_Temperature_Setpoint", "DEG_F"),
    "AHU: Supply Air Temperature Heating Set Point": (None, "Supply_Air_Temperature_Heating_Setpoint", "DEG_F"),
    "AHU: Supply Air Temperature Cooling Set Point": (None, "Supply_Air_Temperature_Cooling_Setpoint", "DEG_F"),
    "AHU: Outdoor Air Temperature": (None, "Outside_Air_Temperature_Sensor", "DEG_F"),
    "AHU: Mixed Air Temperature": (None, "Mixed_Air_Temperature_Sensor", "DEG_F"),
    "AHU: Return Air Temperature": (None, "Return_Air_Temperature_Sensor", "DEG_F"),
    "AHU: Supply Air Fan Status": ("Supply_Fan", "Fan_Status", "UNITLESS"),
    "AHU: Supply Air Fan Speed Control Signal": ("Supply_Fan", "Fan_Speed_Command", "UNITLESS"),
    "AHU: Outdoor Air Damper Control Signal": ("Outside_Damper", "Damper_Position_Command", "UNITLESS"),
    "AHU: Cooling Coil Valve Control Signal": ("Cooling_Coil", "Valve_Command", "UNITLESS"),
    "AHU: Heating Coil Valve Control Signal": ("Heating_Coil", "Valve_Command", "UNITLESS"),
    "AHU: Supply Air Duct Static Pressure": (None, "Supply_Air_Static_Pressure_Sensor", "IN_H2O"),
    "AHU: Supply Air Duct Static Pressure Set Point": (None, "Supply_Air_Static_Pressure_Setpoint", "IN_H2O"),
    "Occupancy Mode Indicator": (None, "Occupied_Mode_Status", "UNITLESS"),
}


def read(path: Path) -> list[dict[str, str]]:
    with gzip.open(path, "rt", newline="") as file:
        return list(csv.DictReader(file))


def describe(name: str, columns: list[str]) -> str:
    """The Brick model of one file's air handler."""
    lines = [f":{name} a brick:AHU ."]
    for number, column in enumerate(column.strip() for column in columns):
        if column not in POINTS:
            continue
        part, kind, unit = POINTS[column]
        owner = f":{name}_{part}" if part else f":{name}"
        if part:
            lines.append(f":{name} brick:hasPart {owner} . {owner} a brick:{part} .")
        reference = f'[ ref:hasTimeseriesId "{column}" ; ref:storedAt "{name}.csv.gz" ]'
        lines.append(f":{name}_{number} a brick:{kind} ; brick:isPointOf {owner} ; brick:hasUnit unit:{unit} ;")
        lines.append(f"  ref:hasExternalReference {reference} .")
    return "\n".join(lines) + "\n"


def labels(rows: list[dict[str, str]]) -> dict[str, bool]:
    """Whether each day has an imposed fault."""
    faulty: dict[str, bool] = defaultdict(bool)
    for row in rows:
        day = datetime.strptime(row["Datetime"], "%m/%d/%Y %H:%M").date().isoformat()
        faulty[day] |= row[LABEL] == "1"
    return faulty


def detect(dsm: str, data: Path, model: str, settings: list[str]) -> dict[tuple[str, str], list[str]]:
    """The conditions that are faults, for each air handler and day."""
    faults = defaultdict(list)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "model.ttl").write_text(model)
        network = Path(__file__).with_name("faults.mdsl").read_text()
        (folder / "faults.mdsl").write_text(network.replace("conditions()", f"conditions({', '.join(settings)})"))
        for file in FILES:
            shutil.copyfile(data / f"{file}.csv.gz", folder / f"{file}.csv.gz")
        subprocess.run([dsm, "run", str(folder / "faults.mdsl")], check=True)
        with open(folder / "days.csv", newline="") as days:
            for row in csv.DictReader(days):
                if row["status"] == "fault":
                    faults[row["name"], row["day"]].append(row["condition"])
    return faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with MZVAV-2-1.csv.gz and the other three files")
    parser.add_argument("--dsm", default="dsm", help="the program to run")
    parser.add_argument("--with", dest="settings", action="append", default=[], help="an option, as 'alarm_delay: 1h'")
    parser.add_argument("--days", action="store_true", help="also lists each day's label and faults")
    arguments = parser.parse_args()

    rows = {name: read(arguments.data / f"{name}.csv.gz") for name in FILES}
    model = PREFIXES + "".join(describe(name, list(rows[name][0])) for name in FILES)
    faults = detect(arguments.dsm, arguments.data, model, arguments.settings)
    days = [(name, day, is_faulty) for name in FILES for day, is_faulty in labels(rows[name]).items()]
    if arguments.days:
        for name, day, is_faulty in days:
            print(name, day, "faulty" if is_faulty else "healthy", *faults[name, day])

    print("| File | Faulty days found | Healthy days flagged |\n|---|---|---|")
    for title, names in [(name, [name]) for name in FILES] + [("All", FILES)]:
        cells = []
        for label in (True, False):
            flagged = [bool(faults[name, day]) for name, day, is_faulty in days if name in names and is_faulty == label]
            cells.append(f"{sum(flagged)} of {len(flagged)}")
        print(f"| {title} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
