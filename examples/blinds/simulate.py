#!/usr/bin/env python3
"""Plays the sensors, the resident and the blinds of blinds.mdsl on loopback. All values are invented.

The resident works the wall switches for three weeks, and then leaves the blinds to the network for one.
"""

import argparse
import json
import math
import random
import socket
import threading
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone

START = datetime(2027, 5, 3, tzinfo=timezone.utc)
STEP = timedelta(minutes=20)
HANDS_OFF = START + timedelta(weeks=3)
END = HANDS_OFF + timedelta(weeks=1)
ROOMS = ("study", "lounge")
SENSORS = ("outside", "person", "indoors")


def wants_down(room: str, daylight: float, present: bool) -> bool:
    """The habit to be learned: no glare at the desk, and no onlookers in the lounge after dark."""
    return present and (daylight > 30_000 if room == "study" else daylight < 2_000)


def moments() -> Iterator[tuple[datetime, float, str]]:
    """Each time, with the daylight in lux and where the resident is."""
    dice = random.Random(1)
    now, place, sunny = START, "away", True
    # Life goes on past the end, and the first command after it shows that the network has dealt with all before.
    while now < END + timedelta(days=2):
        hour = now.hour + now.minute / 60
        sunny ^= dice.random() < 0.1
        sun = max(0.0, math.sin((hour - 6) / 13 * math.pi))
        if hour < 7:
            place = "away"
        elif dice.random() < 0.3:
            place = dice.choice(("study", "study", "lounge", "away") if hour < 18 else ("lounge", "lounge", "study"))
        yield now, round(sun * (80_000 if sunny else 12_000) * dice.uniform(0.9, 1.1)), place
        now += STEP


def stamp(time: datetime) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S.000Z")


def readings() -> Iterator[tuple[str, datetime, str, float]]:
    """Each reading's connection, time, sensor and value."""
    dice, before = random.Random(2), "away"
    for now, daylight, place in moments():
        yield "outside", now, "south-light", daylight
        for room in ROOMS:
            lamp = 150 if place == room and daylight < 8_000 else 0
            yield "person", now, f"{room}-presence", int(place == room)
            yield "indoors", now, f"{room}-light", round(daylight * dice.uniform(0.005, 0.02)) + lamp
        # The resident sets the blinds on coming and going, and now and then in between.
        for room in ROOMS:
            if now < HANDS_OFF and room in (place, before) and (place != before or dice.random() < 0.5):
                down = wants_down(room, daylight, place == room)
                yield "person", now + timedelta(seconds=5), f"{room}-switch", int(down)
        before = place


def play(server: socket.socket, name: str) -> None:
    with server, server.accept()[0] as peer, peer.makefile("w") as lines:
        for connection, time, sensor, value in readings():
            if connection == name:
                print(json.dumps({"ts": stamp(time), "id": sensor, "value": value}), file=lines)
        lines.flush()
        peer.recv(1)  # Stay until dsm hangs up.


def judge(commands: list[dict[str, str]]) -> None:
    """Prints how often each room's blinds stood as the resident would have had them, in the last week."""
    for room in ROOMS:
        moves = {command["ts"]: command["position"] for command in commands if command["blinds"] == f"{room}-blinds"}
        for _, time, sensor, value in readings():
            if sensor == f"{room}-switch":
                # A press comes just after its moment's readings.
                moves[stamp(time - timedelta(seconds=5))] = "down" if value else "up"
        position, right, total = "up", {True: 0, False: 0}, {True: 0, False: 0}
        for now, daylight, place in moments():
            position = moves.get(stamp(now), position)
            if HANDS_OFF <= now < END:
                down = wants_down(room, daylight, place == room)
                total[down] += 1
                right[down] += (position == "down") == down
        print(f"{room}: down at {right[True]} of {total[True]} moments when wanted down,", end=" ")
        print(f"up at {right[False]} of {total[False]} when wanted up")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=9595, help="the first of four ports; 0 takes any that are free")
    first = parser.parse_args().port
    names = (*SENSORS, "blinds")
    servers = {name: socket.create_server(("127.0.0.1", first and first + n)) for n, name in enumerate(names)}
    options = (f"--set {name}_at=tcp://127.0.0.1:{server.getsockname()[1]}" for name, server in servers.items())
    print("waiting for: dsm run blinds.mdsl", *(options if first != 9595 else ()), flush=True)
    for name in SENSORS:
        threading.Thread(target=play, args=(servers[name], name), daemon=True).start()

    commands: list[dict[str, str]] = []
    with servers["blinds"].accept()[0] as peer, peer.makefile() as lines:
        for line in lines:
            command = json.loads(line)
            if command["ts"] >= stamp(END):
                break
            commands.append(command)
            print(command["ts"], command["blinds"], command["position"], flush=True)
        judge(commands)
        print("done: stop dsm with Ctrl-C", flush=True)
        lines.read()


if __name__ == "__main__":
    main()
