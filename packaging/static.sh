#!/usr/bin/env bash
# Builds one static binary, and prints its path.
set -euo pipefail
# shellcheck source=packaging/common.sh
source "$(dirname "$0")/common.sh"

usage() {
    cat >&2 <<'END'
usage: packaging/static.sh [--router] [TARGET] [-- OPTION...]
  --router  the small build for a router's flash
  TARGET    x86_64, aarch64 or armv7; by default, that of this machine
  OPTION    for cargo, such as --features rules
END
    exit 2
}

profile=dist features=() architecture=''
while (($#)); do
    case $1 in
    --router) profile=router features=(--no-default-features --features no-tools) ;;
    --) shift && break ;;
    -*) usage ;;
    *)
        [[ -z $architecture ]] || usage
        architecture=$(architecture_named "$1")
        ;;
    esac
    shift
done
[[ -n $architecture ]] || architecture=$(this_architecture)
binary=$(build "$architecture" static "$profile" "${features[@]}" "$@")

# The router build never unwinds, but the compiler writes the tables for that all the same. Zeros take no room in compressed flash.
if [[ $profile == router ]]; then
    readelf --wide --section-headers "$binary" | sed -nE 's/.*] \.(eh_frame|eh_frame_hdr|gcc_except_table) //p' |
        while read -r _ _ offset size _; do
            dd if=/dev/zero of="$binary" seek=$((16#$offset)) bs=$((16#$size)) count=1 oflag=seek_bytes conv=notrunc status=none
        done
fi
echo "$binary"
