#!/usr/bin/env python3
"""Plays the air handler of air-handler.mdsl as BACnet device 1234, on loopback. All values are invented.

A day passes in 24 minutes, and the return air's sensor is faulty for ten seconds of each minute.
It needs `pip install bacpypes3`.
"""

import argparse
import asyncio
import importlib
import itertools
import math
from typing import Any

# By name, so that the type checker does not need bacpypes3.
application = importlib.import_module("bacpypes3.app")
analog, binary, device, network = (
    importlib.import_module(f"bacpypes3.local.{name}") for name in ("analog", "binary", "device", "networkport")
)

HEALTHY = {"eventState": "normal", "outOfService": False, "reliability": "no-fault-detected"}


def point(kind: Any, identifier: str, name: str, value: float, units: str = "degrees-celsius") -> Any:
    return kind(
        objectIdentifier=identifier, objectName=name, presentValue=value, units=units, covIncrement=0.2, **HEALTHY
    )


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=47808)
    address = f"127.0.0.1/32:{parser.parse_args().port}"

    outside = point(analog.AnalogInputObject, "analog-input,1", "Outside air", 4.0)
    back = point(analog.AnalogInputObject, "analog-input,2", "Return air", 22.0)
    supply = point(analog.AnalogInputObject, "analog-input,3", "Supply air", 15.0)
    setpoint = point(analog.AnalogValueObjectCmd, "analog-value,1", "Supply setpoint", 18.0)
    heating = point(analog.AnalogOutputObject, "analog-output,1", "Heating valve", 0.0, "percent")
    fan = binary.BinaryOutputObject(
        objectIdentifier="binary-output,1", objectName="Fan", presentValue="active", **HEALTHY
    )
    controller = device.DeviceObject(objectIdentifier="device,1234", objectName="Air handler")
    port = network.NetworkPortObject(address, objectIdentifier="network-port,1", objectName="Port")
    application.Application.from_object_list([controller, port, outside, back, supply, setpoint, heating, fan])
    print("ready", flush=True)

    for second in itertools.count():
        outside.presentValue = round(8 - 4 * math.cos(second / 720 * math.pi), 1)
        supply.presentValue = round(supply.presentValue + 0.2 * (setpoint.presentValue - supply.presentValue), 2)
        heating.presentValue = round(min(100.0, max(0.0, 5.0 * (setpoint.presentValue - outside.presentValue))), 0)
        is_faulty = second % 60 >= 50
        back.reliability = "open-loop" if is_faulty else "no-fault-detected"
        back.presentValue = -50.0 if is_faulty else round(21.2 + 0.1 * outside.presentValue, 1)
        await asyncio.sleep(1)


asyncio.run(main())
