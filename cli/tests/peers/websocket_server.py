"""A WebSocket server on loopback, made with the package `websockets`.

Usage: websocket_server.py PORT TOKEN [CERTIFICATE KEY]

It prints `listening`, and then what happens: `open PATH`, each text that it gets, `binary HEX`, and `closed CODE`.
Each line of its input is sent to every client as a text, but for these:

    binary HEX      sends those bytes
    large SIZE      sends a text of that many bytes
    parts A B ...   sends one message, with a frame for each word
    ping            pings, and prints `pong` at the answer
    close CODE WHY  closes the connections
"""

import asyncio
import contextlib
import importlib
import ssl
import sys
from typing import Any

# By name, so that the type checker does not need the package.
server = importlib.import_module("websockets.asyncio.server")
ConnectionClosed = importlib.import_module("websockets.exceptions").ConnectionClosed

clients: set[Any] = set()


def say(line: str) -> None:
    print(line, flush=True)


def admit(connection: Any, request: Any) -> Any:
    is_known = request.headers.get("Authorization") == f"Bearer {sys.argv[2]}"
    return None if is_known else connection.respond(401, "Wrong token\n")


async def serve(client: Any) -> None:
    clients.add(client)
    say(f"open {client.request.path}")
    with contextlib.suppress(ConnectionClosed):
        async for message in client:
            say(message if isinstance(message, str) else f"binary {message.hex()}")
    clients.discard(client)
    say(f"closed {client.close_code}")


async def obey(client: Any, line: str) -> None:
    match line.split():
        case ["binary", digits]:
            await client.send(bytes.fromhex(digits))
        case ["large", size]:
            await client.send("x" * int(size))
        case ["parts", *parts]:
            await client.send(parts)
        case ["ping"]:
            await (await client.ping())
            say("pong")
        case ["close", code, reason]:
            await client.close(int(code), reason)
        case _:
            await client.send(line)


async def main() -> None:
    tls = None
    if len(sys.argv) > 3:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(sys.argv[3], sys.argv[4])
    port = int(sys.argv[1])
    async with server.serve(serve, "127.0.0.1", port, ssl=tls, process_request=admit, ping_interval=None):
        say("listening")
        while line := await asyncio.to_thread(sys.stdin.readline):
            for client in list(clients):
                with contextlib.suppress(ConnectionClosed):
                    await obey(client, line.rstrip("\n"))


asyncio.run(main())
