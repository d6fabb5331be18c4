#!/usr/bin/env bash
# Runs the tests that need a real Home Assistant, and installs it first if need be. It needs micromamba and Mosquitto.
# They run in a network namespace of their own, since Home Assistant cannot be kept to loopback by its settings alone.
# Arguments go to the test binary.
set -euo pipefail
cd "$(dirname "$0")/../.."

version=2026.12.3
python=target/peers/home-assistant
if [[ ! -d $python/lib/python3.14/site-packages/homeassistant-$version.dist-info ]]; then
    micromamba create -y -q -p "$PWD/$python" -c conda-forge python=3.14 pip
    "$python/bin/python" -m pip install --quiet "homeassistant==$version" paho-mqtt ifaddr Pillow aiohasupervisor websockets
fi

tests=$(cargo test --locked --test e2e --no-run --message-format=json-render-diagnostics |
    jq -r 'select(.target.name == "e2e") | .executable // empty')
namespace=(unshare --net)
((EUID == 0)) || namespace+=(--map-root-user)
exec "${namespace[@]}" bash -c 'ip link set lo up && exec "$@"' - "$tests" home_assistant --ignored "$@"
