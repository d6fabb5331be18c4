"""What surrounds dsm in the fault test: a broker, a web server, a small disk and a clock, each of which can fail."""
from __future__ import annotations

import getpass
import http.client
import http.server
import json
import os
import socket
import subprocess
import threading
import time
from collections.abc import Callable
from pathlib import Path


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port: int = listener.getsockname()[1]
        return port


def wait_until(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def post(port: int, body: str) -> int | None:
    """The status of the answer, if there is one."""
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=10)
    try:
        connection.request("POST", "/in", body)
        return connection.getresponse().status
    except (OSError, http.client.HTTPException):
        return None
    finally:
        connection.close()


class Broker:
    """Mosquitto. It keeps its sessions over a restart, and queues without limit."""

    def __init__(self, folder: Path) -> None:
        self.port = free_port()
        self.settings = folder / "mosquitto.conf"
        self.settings.write_text(
            f"listener {self.port} 127.0.0.1\nallow_anonymous true\nuser {getpass.getuser()}\nlog_dest none\n"
            f"max_queued_messages 0\nset_tcp_nodelay true\npersistence true\npersistence_location {folder}/\n")
        self.process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        if self.process is None:
            self.process = subprocess.Popen(["mosquitto", "-c", str(self.settings)], stderr=subprocess.DEVNULL)
            assert wait_until(lambda: is_listening(self.port), 20), "the broker did not start"

    def stop(self) -> None:
        if self.process is not None:
            self.process.terminate()
            self.process.wait()
            self.process = None

    def publish(self, topic: str, payloads: list[str]) -> None:
        """Returns once the broker has acknowledged each. mosquitto_pub would add a fifth of a second."""
        def packet(kind: int, body: bytes) -> bytes:
            assert len(body) < 128
            return bytes([kind, len(body)]) + body

        with socket.create_connection(("127.0.0.1", self.port), timeout=20) as client, client.makefile("rb") as answers:
            client.sendall(packet(0x10, b"\x00\x04MQTT\x04\x02\x00\x00\x00\x06device"))
            assert answers.read(4) == b"\x20\x02\x00\x00"
            for payload in payloads:
                client.sendall(packet(0x32, len(topic).to_bytes(2, "big") + f"{topic}\0\1{payload}".encode()))
                assert answers.read(4) == b"\x40\x02\x00\x01"


class Server:
    """A web server that takes numbers. It answers with `status` after `delay` seconds."""

    def __init__(self) -> None:
        self.status = 204
        self.delay = 0.0
        self.taken: list[int] = []
        server = self

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                body = self.rfile.read(int(self.headers["content-length"]))
                status = server.status
                time.sleep(server.delay)
                if status == 204:
                    server.taken.append(json.loads(body)["n"])
                self.send_response(status)
                self.send_header("content-length", "0")
                self.end_headers()

            def log_message(self, format: str, *args: object) -> None:
                pass

        class Listener(http.server.ThreadingHTTPServer):
            def handle_error(self, request: object, client_address: object) -> None:
                """A killed client leaves in the middle of a request."""

        self.listener = Listener(("127.0.0.1", 0), Handler)
        self.port = self.listener.server_port
        threading.Thread(target=self.listener.serve_forever, args=[0.05], daemon=True).start()

    def close(self) -> None:
        self.listener.shutdown()
        self.listener.server_close()


class Disk:
    """A small file system, which something else can fill. Mounting it needs root."""

    def __init__(self, path: Path) -> None:
        self.path = path
        path.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", str(path)], check=True)

    def fill(self) -> None:
        with open(self.path / "filler", "ab") as filler:
            subprocess.run(["cat", "/dev/zero"], stdout=filler, stderr=subprocess.DEVNULL)

    def free(self) -> None:
        (self.path / "filler").unlink(missing_ok=True)

    def close(self) -> None:
        subprocess.run(["umount", str(self.path)], check=True)


class Clock:
    """The wall clock of the processes that are given `environment`. The machine's is untouched."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self.offset = 0
        self.step(0)
        library = subprocess.check_output(["faketime", "-m", "-f", "+0", "printenv", "LD_PRELOAD"], text=True).strip()
        self.environment = dict(os.environ, LD_PRELOAD=library, FAKETIME_TIMESTAMP_FILE=str(file),
                                FAKETIME_NO_CACHE="1", FAKETIME_DONT_FAKE_MONOTONIC="1")

    @staticmethod
    def release(pid: int) -> None:
        """Removes what libfaketime leaves of a process that has ended. It would stop a later one with the same id."""
        for name in (f"sem.faketime_sem_{pid}", f"faketime_shm_{pid}"):
            Path("/dev/shm", name).unlink(missing_ok=True)

    def step(self, seconds: int) -> None:
        self.offset += seconds
        draft = self.file.with_suffix(".new")
        draft.write_text(f"{self.offset:+}\n")
        draft.replace(self.file)
