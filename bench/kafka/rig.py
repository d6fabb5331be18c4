"""What the Kafka benchmarks share: a broker on loopback, Apache's Java client, and generated events."""

import contextlib
import random
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

HERE = Path(__file__).resolve().parent
RELEASE = HERE.parent.parent / "target/release/dsm"
PARTITIONS = 6
METERS = 1000
# Kafka Streams stamps its records with the events' time, and a broker refuses a stamp in the future.
FIRST_TS = 1_704_067_200_000
PATIENCE = 600

Process = subprocess.Popen[str]


class Failed(Exception):
    """The run cannot go on."""


def events(count: int, step: int) -> Iterator[str]:
    """Lines for the Java client: readings `step` ms apart, and then one in each partition that closes every window."""
    seeded = random.Random(1)
    for number in range(count):
        meter, watts = divmod(seeded.randrange(METERS * 10_000), 10_000)
        yield f'events\t\tm{meter}\t{{"ts":{FIRST_TS + number * step},"watts":{watts}}}\n'
    for partition in range(PARTITIONS):
        yield f'events\t{partition}\tend\t{{"ts":{FIRST_TS + count * step + 86_400_000},"watts":0}}\n'


def free_ports() -> int:
    """The first of two in a row, below those that the system gives to clients."""
    for port in random.sample(range(10_000, 30_000), 100):
        with socket.socket() as first, socket.socket() as second, contextlib.suppress(OSError):
            first.bind(("127.0.0.1", port))
            second.bind(("127.0.0.1", port + 1))
            return port
    raise Failed("no free ports")


class Rig:
    """Starts processes, each with a log in one folder. One that ends unasked fails the run."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.port = free_ports()
        self.location = f"kafka://127.0.0.1:{self.port}"
        self.running: dict[str, Process] = {}

    def start(self, name: str, *command: object, stdin: int | None = None, stdout: int | None = None) -> Process:
        with open(self.folder / f"{name}.log", "a") as log:
            words = [str(word) for word in command]
            self.running[name] = subprocess.Popen(words, stdin=stdin, stdout=stdout or log, stderr=log, text=True)
        return self.running[name]

    def log(self, name: str) -> str:
        return (self.folder / f"{name}.log").read_text()

    def kill(self, name: str) -> None:
        process = self.running.pop(name)
        process.kill()
        process.wait()

    def finish(self, name: str) -> None:
        """Waits for a process to succeed."""
        if self.running[name].wait(PATIENCE) != 0:
            raise Failed(f"{name} has failed:\n{self.log(name)[-2000:]}")
        del self.running[name]

    def wait(self, what: str, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + PATIENCE
        while not condition():
            for name, process in self.running.items():
                if process.poll() is not None:
                    raise Failed(f"{name} has ended:\n{self.log(name)[-2000:]}")
            if time.monotonic() > deadline:
                raise Failed(f"gave up waiting for {what}")
            time.sleep(0.02)

    def start_broker(self) -> None:
        self.start("broker", HERE / "kafka.sh", "broker", self.folder / "broker", self.port, "log.retention.ms=-1")

    def client(self, name: str, *arguments: object, stdin: int | None = None, stdout: int | None = None) -> Process:
        return self.start(name, HERE / "kafka.sh", "client", self.port, *arguments, stdin=stdin, stdout=stdout)

    def create(self, *topics: str) -> None:
        self.client("create", "create", *(f"{topic}:{PARTITIONS}" for topic in topics))
        self.finish("create")

    def read(self, topic: str) -> list[tuple[str, str]]:
        """The keys and values of a topic's committed records."""
        lines, _ = self.client("read", "read", topic, 0, stdout=subprocess.PIPE).communicate()
        self.finish("read")
        return [(key, value) for _, _, key, value in (line.split("\t", 3) for line in lines.splitlines())]


class Progress:
    """How many events a group has committed, and when."""

    def __init__(self, rig: Rig, group: str) -> None:
        self.samples: list[tuple[float, int]] = []
        follower = rig.client(f"follow-{group}", "follow", group, "events", stdout=subprocess.PIPE)
        threading.Thread(target=self._listen, args=[follower], daemon=True).start()
        rig.wait("the group's offsets", lambda: self.samples)

    def _listen(self, follower: Process) -> None:
        for line in follower.stdout or []:
            at, *offsets = line.split()
            self.samples.append((int(at) / 1000, sum(int(offset.split(":")[1]) for offset in offsets)))

    def committed(self) -> int:
        return self.samples[-1][1]


def main(dsm: Path, run: Callable[[Rig], bool]) -> None:
    """Runs a benchmark beside a broker, and exits. The logs of one that fails are kept."""
    if not dsm.is_file():
        sys.exit(f"error: {dsm} is missing; run `cargo build --release --features kafka`")
    subprocess.run([HERE / "kafka.sh", "fetch"], check=True)
    rig = Rig(Path(tempfile.mkdtemp(prefix="dsm-kafka-")))
    passed = False
    try:
        rig.start_broker()
        passed = run(rig)
    except (Failed, subprocess.TimeoutExpired) as error:
        print(f"error: {error}", file=sys.stderr)
    finally:
        for name in list(rig.running):
            rig.kill(name)
        shutil.rmtree(rig.folder if passed else rig.folder / "broker", ignore_errors=True)
    sys.exit(0 if passed else f"the logs are in {rig.folder}")
