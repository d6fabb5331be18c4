"""Runs a bare Home Assistant on loopback, with a user and with MQTT. Run it only in a network namespace of its own.

Usage: home_assistant.py FOLDER PORT BROKER_PORT

FOLDER is its configuration, and `FOLDER/token` a long-lived access token. It prints `ready` once it has started.
If `FOLDER/slow` exists, it starts as one in a house does: it listens early, and an integration takes its time.
"""

import asyncio
import importlib
import json
import os
import socket
import sys
import threading
import time
import traceback
import urllib.parse
import urllib.request
from pathlib import Path
from typing import Any

folder = Path(sys.argv[1])
port, broker_port = map(int, sys.argv[2:4])
address = f"http://127.0.0.1:{port}"

CONFIGURATION = f"""
http:
  server_host: 127.0.0.1
  server_port: {port}
api:
websocket_api:
auth:
onboarding:
config:
input_boolean:
  lamp:
script:
  slow_failure:
    sequence:
      - delay: 3
      - action: input_boolean.no_such_service
"""


def ask(path: str, body: bytes | None = None, token: str | None = None) -> Any:
    request = urllib.request.Request(address + path, body, {"Authorization": f"Bearer {token}"} if token else {})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
        return json.load(answer)


def post(path: str, body: Any, token: str | None = None) -> Any:
    return ask(path, json.dumps(body).encode(), token)


def onboard() -> str:
    """Makes the user, and gives a token. The step `core_config` is left out, since it adds cloud integrations."""
    user = {"client_id": address, "name": "Test", "username": "test", "password": os.urandom(8).hex(), "language": "en"}
    code = post("/api/onboarding/users", user)["auth_code"]
    form = urllib.parse.urlencode({"grant_type": "authorization_code", "code": code, "client_id": address})
    access_token = ask("/auth/token", form.encode())["access_token"]
    connect = importlib.import_module("websockets.sync.client").connect
    with connect(f"ws://127.0.0.1:{port}/api/websocket", proxy=None) as api:
        def exchange(**message: Any) -> Any:
            api.send(json.dumps(message))
            return json.loads(api.recv())

        api.recv()
        exchange(type="auth", access_token=access_token)
        # Without this it goes back to its default address after five minutes.
        assert exchange(id=1, type="http/config/promote")["success"]
        return str(exchange(id=2, type="auth/long_lived_access_token", client_name="dsm", lifespan=1)["result"])


def add_mqtt(token: str) -> None:
    flow = post("/api/config/config_entries/flow", {"handler": "mqtt"}, token)
    other = {"set_client_cert": False, "set_ca_cert": "off", "transport": "tcp"}
    settings = {"broker": "127.0.0.1", "port": broker_port, "other_settings": other}
    outcome = post(f"/api/config/config_entries/flow/{flow['flow_id']}", settings, token)
    assert outcome["type"] == "create_entry", outcome


def wait_for(path: str, token: str | None = None) -> None:
    while True:
        try:
            answer = ask(path, token=token)
            if token is None or answer["state"] == "RUNNING":
                return
        except OSError:
            pass
        time.sleep(0.2)


def set_up() -> None:
    try:
        if not (folder / "token").exists():
            wait_for("/api/onboarding")
            token = onboard()
            add_mqtt(token)
            (folder / "token").write_text(token)
        wait_for("/api/config", (folder / "token").read_text())
        print("ready", flush=True)
    except Exception:
        traceback.print_exc()
        os._exit(1)


def start_slowly() -> None:
    # It listens once the integration `frontend` is set up, which this one lacks.
    http = importlib.import_module("homeassistant.components.http")
    when_set_up = http.async_when_setup_or_start
    setattr(http, "async_when_setup_or_start", lambda hass, _, listen: when_set_up(hass, "websocket_api", listen))
    integration = importlib.import_module("homeassistant.components.input_boolean")
    set_up_at_once = integration.async_setup

    async def set_up_late(*arguments: Any) -> Any:
        # This outlasts dsm's longest pause between two attempts.
        await asyncio.sleep(12)
        return await set_up_at_once(*arguments)

    setattr(integration, "async_setup", set_up_late)


def main() -> None:
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("this needs a network namespace with loopback alone")
    folder.mkdir(exist_ok=True)
    (folder / "configuration.yaml").write_text(CONFIGURATION)

    # Left alone, it loads dozens of integrations and probes routes. The modules are taken by name, so that the type
    # checker does not need them.
    bootstrap = importlib.import_module("homeassistant.bootstrap")
    for name in ["DEFAULT_INTEGRATIONS", "DEFAULT_INTEGRATIONS_RECOVERY_MODE", "CRITICAL_INTEGRATIONS"]:
        getattr(bootstrap, name).clear()
    network = importlib.import_module("homeassistant.components.network.util")
    setattr(network, "async_get_source_ip", lambda _: "127.0.0.1")
    if (folder / "slow").exists():
        start_slowly()

    threading.Thread(target=set_up, daemon=True).start()
    sys.argv = ["hass", "--config", str(folder), "--skip-pip"]
    sys.exit(importlib.import_module("homeassistant.__main__").main())


main()
