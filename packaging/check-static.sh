#!/usr/bin/env bash
# Tries a static binary for this machine in an empty root, and runs 30 operators in 64 MiB of address space.
# Usage: packaging/check-static.sh BINARY
set -euo pipefail
# shellcheck source=packaging/checking.sh
source "$(dirname "$0")/checking.sh"
binary=$(static_binary "${1:?usage: packaging/check-static.sh BINARY}")
root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT
cp "$binary" "$root/dsm"
cp -r "$checkout/examples/office" "$root"

dsm() {
    env -i "$(command -v unshare)" --map-root-user --net --root "$root" /dsm "$@"
}

dsm run office/stuffy.mdsl | has_readme_rows

# Prints the hour in zone $1 at noon in Greenwich.
hour_in() {
    printf 'ts\n2027-01-01T12:00:00Z\n' >"$root/noon.csv"
    echo "zone \"$1\"; stream s { time ts; } s noon = in(\"noon.csv\"); out(\"-\", payload: format(ts, \"%H\"), noon);" >"$root/n.mdsl"
    dsm run n.mdsl
}

# The system's data wins, here with Tokyo's rules under the name of Brussels. Zones that it lacks are still known.
[[ $(hour_in Europe/Brussels) == 13 ]]
install -D /usr/share/zoneinfo/Asia/Tokyo "$root/usr/share/zoneinfo/Europe/Brussels"
[[ $(hour_in Europe/Brussels) == 21 && $(hour_in America/New_York) == 07 ]]

echo 'plugin "any.so";' >>"$root/n.mdsl"
[[ $(dsm check n.mdsl 2>&1) == *'static binary'* ]]
"$checkout/packaging/check-address-space.sh" "$binary"
