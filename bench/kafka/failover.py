"""Runs a group of workers through a crash, a pause, a newcomer and the death of the broker, all while events flow.
Exits with 0 only if their committed output is that of a single process."""

import argparse
import itertools
import json
import re
import signal
import subprocess
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path

from rig import HERE, PARTITIONS, RELEASE, Failed, Progress, Rig, events, main

NETWORK = HERE / "failover.mdsl"
KINDS = {"batch", "hopping", "seq", "hold"}
# Each fault has a share of the events, which are fed over this many seconds.
SPELL = 20
CHANGE = re.compile(r"^partition (\d+): (started|restored|released|warning: .*what was not committed)", re.MULTILINE)


class Trial:
    def __init__(self, rig: Rig, dsm: Path, count: int) -> None:
        self.rig, self.dsm, self.count = rig, dsm, count
        self.command = [dsm, "run", NETWORK, "--set", f"broker={rig.location}"]
        self.events = events(count, 100)
        self.fed = 0
        self.failover = 0.0
        rig.create("events", "results", "expected")
        self.progress = Progress(rig, "trial")
        self.feeder = rig.client("feeder", "write", stdin=subprocess.PIPE)

    def join(self, worker: str) -> None:
        self.rig.start(worker, *self.command, "--group", "trial")

    def held(self, *workers: str) -> set[int]:
        """The partitions that these workers say they run."""
        last = {(name, int(at)): what for name in workers for at, what in CHANGE.findall(self.rig.log(name))}
        return {at for (_, at), what in last.items() if what in ("started", "restored")}

    def wait_until_shared(self, *workers: str) -> None:
        def is_even() -> bool:
            shares = [len(self.held(worker)) for worker in workers]
            return len(self.held(*workers)) == PARTITIONS and shares == [PARTITIONS // len(workers)] * len(workers)

        self.rig.wait(f"{', '.join(workers)} to share the partitions", is_even)

    def feed(self, count: int) -> None:
        assert self.feeder.stdin
        steps = SPELL * 10
        for step in range(steps):
            self.feeder.stdin.writelines(itertools.islice(self.events, (count + step) // steps))
            self.feeder.stdin.flush()
            time.sleep(SPELL / steps)

    def suffer(self, what: str, fault: Callable[[], None], count: int) -> None:
        """Causes a fault once some of `count` more events have been committed, and waits for the rest."""
        feeding = threading.Thread(target=self.feed, args=[count], daemon=True)
        feeding.start()
        self.rig.wait("the first commits", lambda: self.progress.committed() > self.fed + count // 10)
        print(f"{what}, with {self.progress.committed()} events committed", flush=True)
        fault()
        self.fed += count
        self.rig.wait("the workers to catch up", lambda: self.progress.committed() >= self.fed)
        feeding.join()

    def crash(self) -> None:
        self.rig.kill("a")
        killed = time.monotonic()
        self.rig.wait("the failover", lambda: len(self.held("b", "c")) == PARTITIONS)
        self.failover = time.monotonic() - killed

    def pause(self) -> None:
        self.rig.running["b"].send_signal(signal.SIGSTOP)
        self.rig.wait("c to take over", lambda: len(self.held("c")) == PARTITIONS)
        before = len(self.rig.log("b"))
        self.rig.running["b"].send_signal(signal.SIGCONT)
        self.rig.wait("b to find out", lambda: re.search("fenced off|given it to another", self.rig.log("b")[before:]))
        self.wait_until_shared("b", "c")

    def grow(self) -> None:
        self.join("d")
        self.wait_until_shared("b", "c", "d")

    def outage(self) -> None:
        self.rig.kill("broker")
        time.sleep(3)
        self.rig.start_broker()

    def run(self) -> bool:
        for worker in "abc":
            self.join(worker)
        self.wait_until_shared(*"abc")
        faults = {
            "killing worker a": self.crash,
            "pausing and resuming worker b": self.pause,
            "adding worker d": self.grow,
            "killing and restarting the broker": self.outage,
        }
        for number, (what, fault) in enumerate(faults.items()):
            self.suffer(what, fault, (self.count + PARTITIONS + number) // len(faults))
        self.feeder.communicate()
        self.rig.finish("feeder")
        for worker in "bcd":
            self.rig.running[worker].terminate()
        for worker in "bcd":
            self.rig.finish(worker)
        print("running a single process on the same events", flush=True)
        self.rig.start("single", *self.command, "--strict", "--set", "live=false", "--set", "output=expected")
        self.rig.finish("single")
        return self.compare(self.rig.read("results"), self.rig.read("expected"))

    def compare(self, results: list[tuple[str, str]], expected: list[tuple[str, str]]) -> bool:
        ours, theirs = series(results), series(expected)
        counted = sum(json.loads(value)["n"] for (_, kind), run in theirs.items() if kind == "batch" for value in run)
        if counted != self.count or {kind for _, kind in theirs} != KINDS:
            raise Failed(f"the single process has counted {counted} events, or lacks a kind of result")
        missing, extra = (Counter(expected) - Counter(results)).total(), (Counter(results) - Counter(expected)).total()
        disordered = sum(ours[name] != run and sorted(ours[name]) == sorted(run) for name, run in theirs.items())
        print(
            f"{self.count} events, {len(results)} results of {len(expected)} expected, {missing} missing, "
            f"{extra} twice or wrong, {disordered} keys out of order; failover {self.failover:.1f} s",
            flush=True,
        )
        return missing == extra == disordered == 0


def series(records: list[tuple[str, str]]) -> dict[tuple[str, str], list[str]]:
    """The values of each key and kind, in order."""
    found = defaultdict(list)
    for key, value in records:
        found[key, json.loads(value)["kind"]].append(value)
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="bench/kafka-failover", description=__doc__)
    parser.add_argument("dsm", nargs="?", type=Path, default=RELEASE, help="a build with the feature kafka")
    parser.add_argument("--events", type=int, default=1_000_000)
    given = parser.parse_args()
    main(given.dsm, lambda rig: Trial(rig, given.dsm.resolve(), given.events).run())
