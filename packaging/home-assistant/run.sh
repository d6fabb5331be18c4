#!/usr/bin/env bash
# Starts dsm in the add-on. dsm itself finds Home Assistant by SUPERVISOR_TOKEN; this asks the Supervisor for the broker.
set -euo pipefail
network=/config/home.mdsl
token=/config/dashboard-token

# It fails while no add-on provides a broker.
ask_for_broker() {
    curl --silent --fail --max-time 10 --header @- http://supervisor/services/mqtt <<<"Authorization: Bearer $SUPERVISOR_TOKEN"
}

# Whether a network uses the broker outside a comment.
needs_broker() {
    [[ -n $(find /config \( -name '*.mdsl' -o -name '*.lua' \) -exec grep -lE '^(/?[^/]|://)*(MQTT_SERVER|ha_entity)' {} +) ]]
}

[[ -e $network ]] || cp /usr/share/dsm/home.mdsl "$network"
[[ -s $token ]] || (umask 077 && od -An -tx1 -N16 /dev/urandom | tr -d ' ' >"$token")

# After a boot, the broker's add-on may still be starting.
until broker=$(ask_for_broker) || ! needs_broker || ((SECONDS >= 120)); do
    echo "waiting for the MQTT broker's add-on" >&2
    sleep 5
done
if [[ -n $broker ]]; then
    MQTT_SERVER=$(jq -r '.data | "\(if .ssl then "mqtts" else "mqtt" end)://\(.host):\(.port)"' <<<"$broker")
    MQTT_USER=$(jq -r '.data.username // ""' <<<"$broker")
    MQTT_PASSWORD=$(jq -r '.data.password // ""' <<<"$broker")
    export MQTT_SERVER MQTT_USER MQTT_PASSWORD
else
    echo 'the Supervisor knows of no MQTT broker; for one, start the Mosquitto add-on and then this one again' >&2
fi

exec dsm run "$network" --state /data/state --watch --http 0.0.0.0:8080 --http-token-file "$token" --http-host homeassistant.local
