#!/usr/bin/env python3
"""Plays the inverter, the wallbox, the meter and the tariff of solar.mdsl, on loopback. All values are invented.

It is always a bright day with passing clouds. It prints each current that it is given.
It needs `pip install pymodbus`.
"""

import argparse
import asyncio
import importlib
import json
import math
import os
import threading
import time
import tty
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

# By name, so that the type checker does not need pymodbus.
servers = importlib.import_module("pymodbus.server")
simulator = importlib.import_module("pymodbus.simulator")

ZONE = ZoneInfo("Europe/Amsterdam")
VOLTS = 230
HOUSE_WATTS = 400
INVERTER, WALLBOX = 1, 2


@dataclass
class House:
    amps: int = 0
    import_kwh: float = 1200.0
    export_kwh: float = 800.0

    def grid_watts(self, solar_watts: int) -> int:
        return HOUSE_WATTS + self.amps * VOLTS - solar_watts


def sunshine(seconds: float) -> int:
    """The panels' watts: 3,000, but for a cloud in every tenth minute."""
    return 900 if seconds // 60 % 10 == 9 else 3000


def telegram(house: House, grid_watts: int) -> bytes:
    """In the layout of DSMR 5."""
    now = datetime.now(ZONE)
    lines = [
        "/SIM5\\2simulated",
        "",
        "1-3:0.2.8(50)",
        f"0-0:1.0.0({now:%y%m%d%H%M%S}{'S' if now.dst() else 'W'})",
        f"1-0:1.8.1({house.import_kwh:010.3f}*kWh)",
        "1-0:1.8.2(000000.000*kWh)",
        f"1-0:2.8.1({house.export_kwh:010.3f}*kWh)",
        "1-0:2.8.2(000000.000*kWh)",
        f"1-0:1.7.0({max(grid_watts, 0) / 1000:06.3f}*kW)",
        f"1-0:2.7.0({max(-grid_watts, 0) / 1000:06.3f}*kW)",
        "!",
    ]
    body = "\r\n".join(lines).encode()
    checksum = 0
    for byte in body:
        checksum ^= byte
        for _ in range(8):
            checksum = checksum >> 1 ^ (0xA001 if checksum & 1 else 0)
    return body + b"%04X\r\n" % checksum


class Tariff(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        """The 24 hours from the last noon. They are cheapest at three in the morning."""
        noon = (datetime.now(ZONE) - timedelta(hours=12)).replace(hour=12, minute=0, second=0, microsecond=0)
        starts = [(noon.astimezone(timezone.utc) + timedelta(hours=hour)).astimezone(ZONE) for hour in range(24)]
        slots = [
            {"start": start.isoformat(), "price": round(0.25 - 0.1 * math.cos((start.hour - 3) / 12 * math.pi), 3)}
            for start in starts
        ]
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"slots": slots}).encode())

    def log_message(self, *_: Any) -> None:
        pass


def open_meter(link: Path) -> int:
    """Gives the meter's end of a pseudo-terminal, whose other end is at the link."""
    ours, theirs = os.openpty()
    tty.setraw(theirs)
    os.set_blocking(ours, False)
    if link.is_symlink():
        link.unlink()
    link.symlink_to(os.ttyname(theirs))
    return ours


async def serve_modbus(port: int, house: House) -> Any:
    def registers(address: int, count: int) -> Any:
        return simulator.SimData(address, count=count, datatype=simulator.DataType.REGISTERS)

    async def take_current(_function: int, _start: int, address: int, _count: int, _now: Any, values: Any) -> None:
        if values and address == 300:
            house.amps = values[0]
            print(f"the wallbox is set to {house.amps} A", flush=True)

    units = [
        simulator.SimDevice(INVERTER, simdata=[registers(83, 1)]),
        simulator.SimDevice(WALLBOX, simdata=[registers(10, 2), registers(300, 1)], action=take_current),
    ]
    server = servers.ModbusTcpServer(units, address=("127.0.0.1", port))
    await server.serve_forever(background=True)
    return server


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--modbus-port", type=int, default=5020)
    parser.add_argument("--tariff-port", type=int, default=8020)
    parser.add_argument("--meter", type=Path, default=Path("/tmp/dsm-solar-p1"), help="the link to the meter's port")
    arguments = parser.parse_args()

    house = House()
    meter = open_meter(arguments.meter)
    modbus = await serve_modbus(arguments.modbus_port, house)
    tariff = HTTPServer(("127.0.0.1", arguments.tariff_port), Tariff)
    threading.Thread(target=tariff.serve_forever, daemon=True).start()
    print("ready", flush=True)

    start = time.monotonic()
    while True:
        solar_watts = sunshine(time.monotonic() - start)
        grid_watts = house.grid_watts(solar_watts)
        house.import_kwh += max(grid_watts, 0) / 3_600_000
        house.export_kwh += max(-grid_watts, 0) / 3_600_000
        await modbus.async_setValues(INVERTER, 16, 83, [solar_watts])
        await modbus.async_setValues(WALLBOX, 16, 10, list(divmod(house.amps * VOLTS * 10, 1 << 16)))
        try:
            os.write(meter, telegram(house, grid_watts))
        except BlockingIOError:
            pass  # Nobody is reading the port.
        await asyncio.sleep(1)


asyncio.run(main())
