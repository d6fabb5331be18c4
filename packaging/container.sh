#!/usr/bin/env bash
# Makes the folder in which the Containerfile builds, and prints its path.
# Usage: packaging/container.sh [BINARY]   Without a static binary, it builds one for this machine.
set -euo pipefail
# shellcheck source=packaging/common.sh
source "$(dirname "$0")/common.sh"
# The bundle in /etc/ssl would bring this machine's private authorities along.
authorities=/usr/share/ca-certificates/mozilla
[[ -d $authorities ]] || fail "$authorities is missing; Debian has it in ca-certificates"
binary=$(static_binary "${1:-}")

umask 022
folder=$built/container
rm -rf "$folder"
install -D "$binary" "$folder/root/usr/bin/dsm"
mkdir -p "$folder"/root/etc/{dsm,ssl/certs} "$folder"/writable/{tmp,var/lib/dsm}
cat "$authorities"/*.crt >"$folder/root/etc/ssl/certs/ca-certificates.crt"
echo 'dsm:x:65532:65532::/var/lib/dsm:' >"$folder/root/etc/passwd"
add_licences "$folder/root/usr/share/doc/dsm"
cp "$checkout/packaging/Containerfile" "$folder"
# Docker looks for this name.
cp "$folder/Containerfile" "$folder/Dockerfile"
chmod 1777 "$folder/writable/tmp"
echo "$folder"
