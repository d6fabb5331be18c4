"""Prints two days of invented readings for the points of office.ttl, as CSV.

The first day is sound. On the second, North's outdoor damper is stuck shut, and from noon so is South's cooling valve.
"""

import math
import random
from datetime import datetime, timedelta

START = datetime(2027, 5, 3)
SETPOINT = 14.0
RETURN_AIR = 23.0
FAN_RISE = 1.0
LEAST_OUTDOOR_AIR = 0.2
# The kelvins by which a coil changes the air when its valve is open.
COIL_SPAN = 15.0
chance = random.Random(1)


def air_handler(outdoor: float, damper_is_stuck: bool, valve_is_stuck: bool) -> dict[str, float]:
    """The steady state under a controller that uses outdoor air first, and then the cooling coil."""
    wanted = SETPOINT - FAN_RISE
    is_useful = outdoor < RETURN_AIR - 1
    damper = min(1.0, (RETURN_AIR - wanted) / (RETURN_AIR - outdoor)) if is_useful else LEAST_OUTDOOR_AIR
    if damper_is_stuck and is_useful:
        damper = 1.0
    mixed = RETURN_AIR + (0.0 if damper_is_stuck else damper) * (outdoor - RETURN_AIR)
    cooling = max(0.0, mixed - wanted) / COIL_SPAN
    supply = mixed + FAN_RISE - (0.0 if valve_is_stuck else cooling * COIL_SPAN)
    if valve_is_stuck and cooling > 0:
        cooling = 1.0
    return {"sat": supply, "mat": mixed, "rat": RETURN_AIR, "heating": 0.0, "cooling": cooling, "damper": damper}


print("ts,point,value")
for minute in range(0, 2 * 24 * 60, 5):
    now = START + timedelta(minutes=minute)
    outdoor = 14 - 6 * math.cos((minute / 60 - 4) * math.pi / 12)
    is_second_day = now.day > START.day
    print(f"{now},roof/oat,{outdoor + chance.gauss(0, 0.2):.1f}")
    for name in ("north", "south"):
        is_south = name == "south"
        state = air_handler(outdoor, is_second_day and not is_south, is_second_day and is_south and now.hour >= 12)
        print(f"{now},{name}/running,{int(6 <= now.hour < 20)}")
        for point, value in (state | {"setpoint": SETPOINT}).items():
            if point in ("heating", "cooling", "damper"):
                value *= 100 if is_south else 1
            else:
                value += 0 if point == "setpoint" else chance.gauss(0, 0.2)
                value = value * 9 / 5 + 32 if is_south else value
            print(f"{now},{name}/{point},{value:.2f}")
