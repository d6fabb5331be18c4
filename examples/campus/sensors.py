#!/usr/bin/env python3
"""Appends invented airflow readings of 16 March 2027 to a file for each vendor, in that vendor's format."""

import argparse
import json
import random
import time
from datetime import datetime, timedelta, timezone
from pathlib import Path

MIDNIGHT = datetime(2027, 3, 16, tzinfo=timezone(timedelta(hours=1)))
STEP = timedelta(minutes=5)
# The hours in which each sensor's room is busy. The bursar is away.
BUSY: dict[str, list[tuple[float, float]]] = {
    "n1": [(8.5, 9.2), (12.5, 12.7)],
    "n2": [(8, 17)],
    "vav-1": [(10.5, 10.75), (11.9, 12.2)],
    "vav-2": [(9, 11)],
    "7001": [(11.25, 11.5), (12.75, 14)],
    "7002": [],
}


def line(sensor: str, now: datetime) -> tuple[str, str]:
    """The file that a sensor writes to, and its reading."""
    hour = (now - MIDNIGHT) / timedelta(hours=1)
    usual = 600 if any(start <= hour < end for start, end in BUSY[sensor]) else 300
    flow = round(usual + random.Random(f"{sensor} {now}").uniform(-60, 60), 1)
    if sensor.startswith("n"):
        return "north.jsonl", json.dumps({"ts": now.isoformat(), "sensorID": sensor, "airflow": flow})
    if sensor.startswith("vav"):
        return "south.csv", f"{now:%Y-%m-%d %H:%M:%S},{sensor},{flow}"
    return "east.jsonl", json.dumps({"t": int(now.timestamp() * 1000), "serial": int(sensor), "cfm": flow})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("start", type=float, help="the first hour")
    parser.add_argument("end", type=float, help="the hour before which it stops")
    parser.add_argument("--pace", type=float, default=0, help="the seconds that five minutes take")
    arguments = parser.parse_args()
    arguments.folder.mkdir(exist_ok=True)
    if not (arguments.folder / "south.csv").exists():
        (arguments.folder / "south.csv").write_text("Time,Unit,Air volume\n")
    now = MIDNIGHT + timedelta(hours=arguments.start)
    while now < MIDNIGHT + timedelta(hours=arguments.end):
        time.sleep(arguments.pace)
        for name, text in (line(sensor, now) for sensor in BUSY):
            with open(arguments.folder / name, "a") as file:
                print(text, file=file)
        now += STEP


if __name__ == "__main__":
    main()
