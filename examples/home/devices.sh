#!/bin/sh
# Plays simulated zigbee2mqtt and Tasmota devices to a broker on this machine. All values are invented.
# Usage: devices.sh [PORT [ROUNDS]]
set -eu
port=${1:-1883}
rounds=${2:-60}

say() {
    mosquitto_pub -h 127.0.0.1 -p "$port" -q 1 -t "$1" -m "$2"
}

plug() {
    say "tele/$1/SENSOR" "{\"Time\":\"$(date +%Y-%m-%dT%H:%M:%S)\",\"ENERGY\":{\"Total\":18.4,\"Power\":$2,\"Voltage\":231}}"
}

for round in $(seq "$rounds"); do
    say zigbee2mqtt/hall-motion '{"battery":88,"illuminance":6,"linkquality":120,"occupancy":true}'
    say zigbee2mqtt/study-motion '{"battery":71,"illuminance":410,"linkquality":96,"occupancy":true}'
    say zigbee2mqtt/cellar-climate '{"battery":9,"humidity":71.5,"linkquality":42,"temperature":12.8}'
    plug fridge $((70 + round % 9))
    plug heater $((2450 - round % 4 * 100))
    sleep 1
done
