"""Modbus units 1 and 2, from pymodbus: `tcp PORT`, `rtu PORT` for RTU frames over TCP, or `serial PATH`.

It prints each connection, request and write.
A line `ADDRESS VALUE` on standard input sets a holding register of unit 1.
"""

import asyncio
import importlib
import sys
from typing import Any

# By name, so that the type checker does not need pymodbus.
pymodbus = importlib.import_module("pymodbus")
servers = importlib.import_module("pymodbus.server")
simulator = importlib.import_module("pymodbus.simulator")
constants = importlib.import_module("pymodbus.constants")

# Holding registers with the habits of real devices. Those from 100 to 109 do not exist.
ONLY_FUNCTION_16 = 310
READ_ONLY = 320
NEVER_ANSWERED = 510


def say(*words: object) -> None:
    print(*words, flush=True)


async def act(function: int, _start: int, address: int, count: int, _present: list[int], values: Any) -> Any:
    if function == 6 and address == ONLY_FUNCTION_16:
        return constants.ExcCodes.ILLEGAL_FUNCTION
    if function == 3 and address <= NEVER_ANSWERED < address + count:
        await asyncio.Event().wait()
    if values:
        say("write", address, *map(int, values))
    return None


def unit(number: int) -> Any:
    def registers(address: int, values: list[int], readonly: bool = False) -> Any:
        return simulator.SimData(address, values=values, datatype=simulator.DataType.REGISTERS, readonly=readonly)

    def bits() -> Any:
        return simulator.SimData(0, values=[False, True] * 16, datatype=simulator.DataType.BITS)

    def counting(addresses: range) -> Any:
        return registers(addresses.start, [1000 * number + address for address in addresses])

    holding = [counting(range(100)), counting(range(110, READ_ONLY)), registers(READ_ONLY, [0], readonly=True)]
    tables = ([bits()], [bits()], [*holding, counting(range(500, 530))], [registers(0, [0x4142, 0x4300, 0x8000])])
    return simulator.SimDevice(number, simdata=tables, action=act)


def trace(is_sending: bool, pdu: Any) -> Any:
    if not is_sending:
        say("request", pdu.dev_id, pdu.function_code, pdu.address, pdu.count)
    return pdu


async def main(kind: str, place: str) -> None:
    units = [unit(1), unit(2)]
    options = {
        "framer": pymodbus.FramerType.SOCKET if kind == "tcp" else pymodbus.FramerType.RTU,
        "ignore_missing_devices": True,
        "trace_pdu": trace,
        "trace_connect": lambda is_connected: say("connected" if is_connected else "closed"),
    }
    if kind == "serial":
        server = servers.ModbusSerialServer(units, port=place, baudrate=19200, **options)
    else:
        server = servers.ModbusTcpServer(units, address=("127.0.0.1", int(place)), **options)
    await server.serve_forever(background=True)
    say("ready")
    while line := await asyncio.to_thread(sys.stdin.readline):
        address, value = map(int, line.split())
        await server.async_setValues(1, 16, address, [value])
        say("done")


asyncio.run(main(*sys.argv[1:]))
