#!/usr/bin/env bash
# Runs 30 operators between two TCP connections, with state and a reload, under a limit of 64 MiB on address space.
# It prints the most that dsm has mapped.
# Usage: packaging/check-address-space.sh BINARY   It must be a `dist` build, since others map more code.
set -euo pipefail
# shellcheck source=packaging/checking.sh
source "$(dirname "$0")/checking.sh"
binary=$(realpath "${1:?usage: packaging/check-address-space.sh BINARY}")
need socat socat
use_own_network "$@"
work=$(mktemp -d)
trap 'stop_jobs; rm -rf "$work"' EXIT
cd "$work"

# These are the operators of the benchmark `gateway`.
{
    echo 'stream reading { int n; string sensorID; float flowrate; }'
    echo 'reading air = in("tcp://127.0.0.1:7001", format: json); air'
    for n in {0..27}; do
        if ((n % 14 == 3)); then
            echo "|> map(rise = flowrate - prev.flowrate + $n, by: sensorID)"
        elif ((n % 14 == 9)); then
            echo "|> aggregate(mean$n = avg(flowrate), by: sensorID, window: sliding(10))"
        elif ((n % 2 == 0)); then
            echo "|> filter(flowrate > -$n)"
        else
            echo "|> map(flowrate = flowrate + $n)"
        fi
    done
    echo '|> out("tcp://127.0.0.1:7002");'
} >n.mdsl

# Appends invented readings with the numbers from $1 to $2, and waits for their results.
exchange() {
    seq "$1" "$2" | awk '{ printf "{\"n\":%d,\"sensorID\":\"s%d\",\"flowrate\":%d.5}\n", $1, $1 % 40, $1 % 97 }' >>readings
    eventually has_results "$2"
}

has_results() {
    kill -0 "$dsm" 2>/dev/null || fail "dsm has ended: $(<log)"
    (($(wc -l <results) == $1))
}

touch readings results
socat -u OPEN:readings,ignoreeof TCP-LISTEN:7001,bind=127.0.0.1 &
socat -u TCP-LISTEN:7002,bind=127.0.0.1 OPEN:results,append &
(ulimit -v 65536 && exec "$binary" run n.mdsl --state state --checkpoint-every 1s --control control 2>log) &
dsm=$!
for batch in {0..9}; do
    exchange "$((batch * 1000 + 1))" "$((batch * 1000 + 1000))"
    ((batch != 4)) || "$binary" reload --control control >/dev/null
done
! grep -i memory log || fail 'memory was short'
grep VmPeak "/proc/$dsm/status"
