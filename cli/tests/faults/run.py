#!/usr/bin/env python3
"""Sends numbered input through a real dsm while faults strike in random order, and checks what comes out.

Each seed is a round with a new state folder. At its end all is mended, and then:

- the output file has each number that was acknowledged, exactly once;
- the count that an operator keeps across all edits and restarts goes up by one in each row;
- the web server has each of the file's numbers at least once.

It needs Mosquitto, faketime and root.
"""
from __future__ import annotations

import argparse
import json
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from house import Broker, Clock, Disk, Server, free_port, is_listening, post, wait_until

FAULTS_IN_A_ROUND = 20
NETWORK = """
stream numbered {{ int n; }}
numbered published = in("mqtt://127.0.0.1:{broker}/{topic}", user: "dsm", password: "{password}");
numbered posted = in("http://127.0.0.1:{port}/in");
both = join(published, posted);
counted = map(count = coalesce(prev.count, 0) + 1{field}, both);
out("disk/rows.json", select(n, count, counted));
out("http://127.0.0.1:{server}/numbers", both);
"""


class Round:
    def __init__(self, dsm: Path, seed: int, folder: Path) -> None:
        self.dsm = dsm
        self.random = random.Random(seed)
        self.folder = folder
        self.broker = Broker(folder)
        self.server = Server()
        self.clock = Clock(folder / "clock")
        self.disk = Disk(folder / "disk")
        self.port = free_port()
        self.process: subprocess.Popen[bytes] | None = None
        self.steps: list[str] = []
        self.sent = 0
        self.acknowledged: set[int] = set()

    def write_network(self) -> str:
        choices = {"topic": ["home/n", "home/+", "home/#"], "password": ["a", "b"], "field": ["", ', unit = "W"']}
        chosen = {name: self.random.choice(values) for name, values in choices.items()}
        text = NETWORK.format(broker=self.broker.port, port=self.port, server=self.server.port, **chosen)
        (self.folder / "n.mdsl").write_text(text)
        return str(chosen)

    def start(self) -> None:
        if self.process is not None:
            assert self.process.poll() is None, f"dsm ended by itself, with status {self.process.returncode}"
            return
        command = [str(self.dsm), "run", "n.mdsl", "--state", "disk/state", "--checkpoint-every", "1s"]
        with open(self.folder / "log", "ab") as log:
            process = subprocess.Popen(command, cwd=self.folder, env=self.clock.environment, stderr=log)
        self.process = process
        assert wait_until(lambda: is_listening(self.port) or process.poll() is not None, 30), "dsm does not listen"

    def end(self, how: signal.Signals) -> None:
        if self.process is not None:
            process = self.process
            process.send_signal(how)
            assert wait_until(lambda: process.poll() is not None, 30), "dsm does not stop"
            self.clock.release(process.pid)
            self.process = None

    def numbers(self, most: int) -> list[int]:
        first = self.sent
        self.sent += self.random.randint(1, most)
        return list(range(first, self.sent))

    def send(self) -> None:
        for number in self.numbers(3):
            status = post(self.port, json.dumps({"n": number}))
            if status == 204:
                self.acknowledged.add(number)
            elif status is not None:
                assert status == 503, f"a post was answered {status}"
        if self.broker.process is not None:
            numbers = self.numbers(30)
            self.broker.publish("home/n", [json.dumps({"n": number}) for number in numbers])
            self.acknowledged.update(numbers)

    def restart(self, how: signal.Signals) -> str:
        self.end(how)
        self.send()
        edit = self.write_network() if self.random.random() < 0.3 else ""
        self.start()
        return f"{how.name} {edit}"

    def reload(self) -> str:
        edit = self.write_network()
        assert self.process is not None
        self.process.send_signal(signal.SIGHUP)
        return f"reload {edit}"

    def toggle_broker(self) -> str:
        if self.broker.process is None:
            self.broker.start()
            return "the broker is back"
        self.broker.stop()
        return "the broker stops"

    def toggle_disk(self) -> str:
        if (self.disk.path / "filler").exists():
            self.disk.free()
            return "the disk has room"
        self.disk.fill()
        return "the disk is full"

    def upset_server(self) -> str:
        self.server.status, self.server.delay = self.random.choice([(204, 0), (204, 0.5), (401, 0), (404, 0), (503, 0)])
        return f"the server answers {self.server.status} after {self.server.delay} s"

    def step_clock(self) -> str:
        seconds = self.random.choice([-7200, -5, 5, 7200])
        self.clock.step(seconds)
        return f"the clock steps by {seconds} s"

    def rows(self) -> list[dict[str, int]]:
        file = self.disk.path / "rows.json"
        lines = file.read_text().splitlines(keepends=True) if file.exists() else []
        return [json.loads(line) for line in lines if line.endswith("\n")]

    def has_all(self) -> bool:
        stored = {row["n"] for row in self.rows()}
        return self.acknowledged <= stored <= set(self.server.taken)

    def play(self) -> None:
        faults: list[Callable[[], str]] = [
            lambda: self.restart(signal.SIGKILL), lambda: self.restart(signal.SIGTERM), self.reload,
            self.toggle_broker, self.toggle_disk, self.upset_server, self.step_clock]
        self.broker.start()
        self.steps.append(f"start {self.write_network()}")
        self.start()
        # The broker keeps nothing for dsm until it has subscribed once.
        assert wait_until(self.is_subscribed, 30), "dsm does not subscribe"
        for _ in range(FAULTS_IN_A_ROUND):
            self.send()
            time.sleep(self.random.choice([0, 0, 0.005, 0.05, 0.5]))
            self.start()
            self.steps.append(self.random.choice(faults)())
        self.server.status, self.server.delay = 204, 0
        self.disk.free()
        self.broker.start()
        self.start()
        wait_until(self.has_all, 45)
        self.end(signal.SIGTERM)
        self.check()

    def is_subscribed(self) -> bool:
        self.broker.publish("home/n", [json.dumps({"n": number}) for number in self.numbers(1)])
        return bool(self.rows())

    def check(self) -> None:
        rows = self.rows()
        stored = Counter(row["n"] for row in rows)
        wrong = {
            "lost": sorted(self.acknowledged - set(stored)),
            "stored twice": sorted(number for number, times in stored.items() if times > 1),
            "never posted to the server": sorted(set(stored) - set(self.server.taken)),
            "miscounted from row": [index for index, row in enumerate(rows, 1) if row["count"] != index][:1],
        }
        assert not any(wrong.values()), {what: numbers for what, numbers in wrong.items() if numbers}

    def close(self) -> None:
        self.end(signal.SIGKILL)
        self.broker.stop()
        self.server.close()
        self.disk.close()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dsm", type=Path, help="the binary")
    parser.add_argument("--seed", type=int, default=0, help="that of the first round")
    parser.add_argument("--seconds", type=float, default=60, help="start no round after this long")
    arguments = parser.parse_args()
    deadline = time.monotonic() + arguments.seconds
    seed = arguments.seed
    while seed == arguments.seed or time.monotonic() < deadline:
        with tempfile.TemporaryDirectory() as folder:
            this = Round(arguments.dsm.resolve(), seed, Path(folder))
            try:
                this.play()
            except AssertionError as failure:
                print(f"seed {seed} failed: {failure}", *this.steps, Path(folder, "log").read_text(), sep="\n")
                return 1
            finally:
                this.close()
        seed += 1
    print(f"{(seed - arguments.seed) * FAULTS_IN_A_ROUND} faults in a row lost nothing, and doubled nothing")
    return 0


if __name__ == "__main__":
    sys.exit(main())
