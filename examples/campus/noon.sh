#!/bin/sh
# Plays a morning on the campus in a scratch folder, asks offices.scep at noon, and then lets the next hour pass.
# DSM names the program, if it is not on the path. PACE is the seconds that five minutes of that hour take.
set -eu
dsm=$(realpath "$(command -v "${DSM:-dsm}")")
scratch=$(mktemp -d)
cp "$(dirname "$0")"/* "$scratch"
cd "$scratch"

python3 sensors.py data 8 12
"$dsm" run campus.mdsl --control campus.sock &
network=$!
trap 'kill "$network" 2>/dev/null || true; wait; rm -r "$scratch"' EXIT
trap 'exit 130' INT TERM
until "$dsm" console --control campus.sock -e 'assert(dsm.get("east"):stats().emitted > 0)' >/dev/null 2>&1; do
    kill -0 "$network"
    sleep 0.1
done

echo "It is noon. The morning's rows come from the archives, and the rest as they happen." >&2
python3 sensors.py data 12 13.1 --pace "${PACE:-0.5}" &
if [ -t 1 ]; then format=table; else format=json; fi
"$dsm" query --control campus.sock --format "$format" "$(cat offices.scep)" | tee live

kill "$network"
wait
"$dsm" query --archive north=data/north --archive south=data/south --archive east=data/east --with campus.mdsl \
    --engine sparql --format "$format" "$(cat offices.scep)" >stored
# A table repeats its heading when a column grows, so its layout is left out of the comparison.
[ "$(grep 2027 live | tr -s ' ')" = "$(grep 2027 stored | tr -s ' ')" ]
echo "Afterwards, SPARQL on the archives gives the same rows." >&2
