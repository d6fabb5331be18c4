#!/bin/sh
# Writes air.csv to standard output: two days of invented CO2 readings from two rooms, ten minutes apart.
# People raise the level and ventilation lowers it. Whole numbers alone are used, so every shell gives the same bytes.
echo 'Time,Room,CO2 (ppm),People'
seed=1 study=430 meeting=430
for day in 01 02; do
    minute=0
    while [ "$minute" -lt 1440 ]; do
        hour=$((minute / 60))
        seed=$(((seed * 75 + 74) % 65537))
        in_study=$((hour >= 8 && hour < 17 && hour != 12 ? 2 : 0))
        in_meeting=$((hour == 10 || hour == 14 || hour == 15 ? 4 + ${day#0} * 2 : 0))
        study=$((study + in_study * 30 - (study - 420) / 7 + seed % 11 - 5))
        meeting=$((meeting + in_meeting * 32 - (meeting - 420) / 6 + seed % 13 - 6))
        stamp=$(printf '2027-02-%s %02d:%02d' "$day" "$hour" $((minute % 60)))
        echo "$stamp,study,$study,$in_study"
        echo "$stamp,meeting room,$meeting,$in_meeting"
        minute=$((minute + 10))
    done
done
