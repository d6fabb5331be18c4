#!/bin/sh
# Plays a meter, a tariff, and the hall's sensors and light to a broker on this machine, where Home Assistant discovers them.
# All values are generated. After each round it prints what the energy has cost since round 0.
# Usage: devices.sh [PORT [FIRST_ROUND [LAST_ROUND [SECONDS_A_ROUND]]]]
set -eu
port=${1:-1883}
first=${2:-0}
last=${3:-600}
pause=${4:-1}

say() {
    mosquitto_pub -h 127.0.0.1 -p "$port" -q 1 -r -t "$1" -m "$2"
}

# Announces the entity $2 of the component $1, with the name $3 and the further settings $4.
announce() {
    say "homeassistant/$1/simulated/$2/config" "{\"name\":\"$3\",\"unique_id\":\"simulated_$2\",$4}"
}

announce sensor energy "Grid energy" '"state_topic":"simulated/energy","unit_of_measurement":"kWh","device_class":"energy"'
announce sensor price "Energy price" '"state_topic":"simulated/price","unit_of_measurement":"EUR/kWh"'
announce sensor lux "Hall illuminance" '"state_topic":"simulated/lux","unit_of_measurement":"lx","device_class":"illuminance"'
announce binary_sensor motion "Hall motion" '"state_topic":"simulated/motion","device_class":"motion"'
announce light lamp "Hall" '"schema":"json","command_topic":"simulated/light/set","supported_color_modes":["brightness"]'

# The meter counts tenths of a kilowatt hour, and the price is in tenths of a euro. So the cost is in cents.
meter=52000
cost=0
for round in $(seq 0 "$last"); do
    price=$((2 + round / 10 % 3))
    step=$((round == 0 ? 0 : 1 + round * 7 % 3))
    meter=$((meter + step))
    cost=$((cost + step * price))
    [ "$round" -ge "$first" ] || continue
    say simulated/price "0.$price"
    say simulated/lux $((round / 5 % 2 ? 6 : 240))
    sleep "$pause"
    say simulated/energy "$((meter / 10)).$((meter % 10))"
    if [ $((round % 4)) -eq 3 ]; then say simulated/motion ON; else say simulated/motion OFF; fi
    printf 'round %d: EUR %d.%02d\n' "$round" $((cost / 100)) $((cost % 100))
done
