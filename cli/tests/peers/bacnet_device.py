"""BACnet device 1234, from bacpypes3, at 127.0.0.1 and the port argv[1]. With `small` it takes messages of 128 bytes
and no segments, and with `plain` it has neither ReadPropertyMultiple nor subscriptions.

It prints each request, and the state after each write. A line `NAME|PROPERTY|VALUE` on standard input sets that.
"""

import asyncio
import importlib
import sys
from typing import Any

# By name, so that the type checker does not need bacpypes3.
application = importlib.import_module("bacpypes3.app")
errors = importlib.import_module("bacpypes3.errors")
analog, binary, device, multistate, network = (
    importlib.import_module(f"bacpypes3.local.{name}")
    for name in ("analog", "binary", "device", "multistate", "networkport")
)


def say(*words: object) -> None:
    print(*words, flush=True)


def objects(port: str, kind: str) -> list[Any]:
    limits = {"maxApduLengthAccepted": 128, "segmentationSupported": "no-segmentation"} if kind == "small" else {}
    common = {"eventState": "normal", "outOfService": False, "reliability": "no-fault-detected"}
    degrees = {"units": "degrees-celsius", "covIncrement": 0.1, **common}
    sensors = [
        analog.AnalogInputObject(
            objectIdentifier=("analog-input", number), objectName=f"Zone {number}", presentValue=number + 0.3, **degrees
        )
        for number in range(1, 41)
    ]
    return [
        device.DeviceObject(objectIdentifier=("device", 1234), objectName="Test", **limits),
        network.NetworkPortObject(f"127.0.0.1/32:{port}", objectIdentifier=("network-port", 1), objectName="Port"),
        *sensors,
        analog.AnalogValueObjectCmd(
            objectIdentifier=("analog-value", 1), objectName="Setpoint", presentValue=18.0, **degrees
        ),
        binary.BinaryOutputObject(
            objectIdentifier=("binary-output", 1), objectName="Fan", presentValue="inactive", **common
        ),
        multistate.MultiStateOutputObject(
            objectIdentifier=("multi-state-output", 1), objectName="Mode", presentValue=1, numberOfStates=3, **common
        ),
    ]


async def main(port: str, kind: str = "") -> None:
    app = application.Application.from_object_list(objects(port, kind))
    serve = app.indication
    write = app.do_WritePropertyRequest

    async def trace(request: Any) -> None:
        say(type(request).__name__, getattr(request, "lifetime", ""))
        # The standard has this wildcard, which bacpypes3 means to follow but does not recognise.
        if str(getattr(request, "objectIdentifier", "")) == "device,4194303":
            request.objectIdentifier = app.device_object.objectIdentifier
        await serve(request)

    async def trace_write(request: Any) -> None:
        await write(request)
        value = app.get_object_id(request.objectIdentifier).presentValue
        say("write", request.objectIdentifier, request.priority, value)

    async def refuse(_: Any) -> None:
        raise errors.UnrecognizedService()

    app.indication = trace
    app.do_WritePropertyRequest = trace_write
    if kind == "plain":
        app.do_ReadPropertyMultipleRequest = app.do_SubscribeCOVRequest = refuse
    say("ready")
    while line := await asyncio.to_thread(sys.stdin.readline):
        name, attribute, value = line.strip().split("|")
        changed = app.get_object_name(name)
        flags = changed.statusFlags
        setattr(changed, attribute, float(value) if attribute == "presentValue" else value)
        # bacpypes3 works the flags out when they are read, and so misses their change.
        for monitor in changed._property_monitors["statusFlags"] if flags != changed.statusFlags else []:
            monitor(flags, changed.statusFlags)
        say("done")


asyncio.run(main(*sys.argv[1:]))
