"""Prints the invented readings of three rooms as JSON lines, for ever. An hour passes in a few seconds."""

import itertools
import json
import math
import random
import signal
import time

signal.signal(signal.SIGPIPE, signal.SIG_DFL)
signal.signal(signal.SIGINT, signal.SIG_DFL)
chance = random.Random(1)
co2 = {"bedroom": 1050.0, "kitchen": 620.0, "study": 880.0}
is_open = dict.fromkeys(co2, False)

for tick, room in enumerate(itertools.cycle(co2)):
    is_open[room] = co2[room] > (550 if is_open[room] else 1350)
    co2[room] += chance.gauss(-(co2[room] - 420) / 25 if is_open[room] else 3.5, 5)
    lux = max(0, round(500 + 450 * math.sin(tick / 40) + chance.gauss(0, 40)))
    blinds = "down" if lux > 600 and room != "kitchen" else "up"
    reading = {"room": room, "co2": round(co2[room]), "lux": lux, "open": is_open[room], "blinds": blinds}
    # Now and then a sensor says something that is no number.
    print(json.dumps(reading | ({"co2": "warming up"} if tick % 700 == 100 else {})), flush=True)
    time.sleep(0.07)
