"""One dsm worker beside one of Kafka Streams, on the same keyed window and the same topic, both exactly once.
Fails if their results differ."""

import argparse
import json
import os
import statistics
import subprocess
import time
from collections import Counter
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from rig import HERE, PARTITIONS, RELEASE, Failed, Progress, Rig, events, main

COMMIT_MS = 500
GOAL = 2


class Measured(NamedTuple):
    rate: float
    cpu_rate: float
    mib: float
    results: Counter[tuple[str, datetime, int, int, int]]


def measure(rig: Rig, name: str, command: list[object], count: int) -> Measured:
    """The rate leaves out the start and the first fifth of the events, in which a JVM warms up."""
    progress = Progress(rig, name)
    started = time.time()
    worker = rig.start(name, *command)
    rig.wait(f"{name} to finish", lambda: progress.committed() >= count)
    ticks = Path(f"/proc/{worker.pid}/stat").read_text().rsplit(")", 1)[1].split()[11:13]
    peak = Path(f"/proc/{worker.pid}/status").read_text().split("VmHWM:")[1].split()[0]
    worker.terminate()
    worker.wait()
    rig.kill(name)
    rig.kill(f"follow-{name}")
    ended = next(at for at, done in progress.samples if done >= count)
    # A tiny input is over in one round of commits.
    warm = (sample for sample in progress.samples if sample[1] >= count / 5 and sample[0] < ended - COMMIT_MS / 1000)
    since, before = next(warm, (started, 0))
    rows = ((key, json.loads(value)) for key, value in rig.read(name))
    return Measured(
        rate=(count - before) / (ended - since),
        cpu_rate=count / (sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")),
        mib=int(peak) / 1024,
        results=Counter(
            (key, datetime.fromisoformat(row["start"].rstrip("Z")), row["n"], row["total"], row["peak"])
            for key, row in rows
        ),
    )


def run(rig: Rig, dsm: Path, count: int, rounds: int) -> bool:
    rig.create("events", *(f"{side}-{number}" for side in ("dsm", "streams") for number in range(rounds)))
    feeder = rig.client("feeder", "write", stdin=subprocess.PIPE)
    assert feeder.stdin
    feeder.stdin.writelines(events(count, 1))
    feeder.stdin.close()
    rig.finish("feeder")
    pairs = []
    for number in range(rounds):
        name = f"dsm-{number}"
        command: list[object] = [dsm, "run", HERE / "window.mdsl", "--checkpoint-every", f"{COMMIT_MS}ms"]
        command += ["--group", name, "--set", f"broker={rig.location}", "--set", f"output={name}"]
        ours = measure(rig, name, command, count + PARTITIONS)
        name = f"streams-{number}"
        command = [HERE / "kafka.sh", "streams", rig.port, name, name, COMMIT_MS, rig.folder / name]
        theirs = measure(rig, name, command, count + PARTITIONS)
        if ours.results != theirs.results or sum(row[2] for row in ours.results.elements()) != count:
            raise Failed(f"the results differ: {ours.results.total()} from dsm, {theirs.results.total()} from Streams")
        pairs.append((ours, theirs))

    print(f"{count} events, {pairs[0][0].results.total()} equal results, medians of {rounds} rounds")
    print(f"  {'':<28}{'dsm':>10}{'Streams':>10}{'ratio':>8}")
    for what, field, unit in [("k events/s", 0, 1000), ("k events a CPU second", 1, 1000), ("peak memory, MiB", 2, 1)]:
        mine, peer = (statistics.median(side[:3][field] for side in sides) / unit for sides in zip(*pairs))
        verdict = f"  {'met' if mine >= GOAL * peer else 'MISSED'}, goal: at least {GOAL}" if field == 0 else ""
        print(f"  {what:<28}{mine:>10.1f}{peer:>10.1f}{mine / peer:>8.2f}{verdict}")
    return True


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="bench/kafka-streams", description=__doc__)
    parser.add_argument("dsm", nargs="?", type=Path, default=RELEASE, help="a build with the feature kafka")
    parser.add_argument("--tiny", action="store_true", help="check the results; the timings mean nothing")
    given = parser.parse_args()
    size = (70_000, 1) if given.tiny else (10_000_000, 3)
    main(given.dsm, lambda rig: run(rig, given.dsm.resolve(), *size))
