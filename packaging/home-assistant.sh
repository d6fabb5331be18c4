#!/usr/bin/env bash
# Makes the folder of a local add-on for Home Assistant, and prints its path.
# Usage: packaging/home-assistant.sh [BINARY]   Without a static binary, it builds one for this machine.
set -euo pipefail
# shellcheck source=packaging/common.sh
source "$(dirname "$0")/common.sh"
binary=$(static_binary "${1:-}")
architecture=$(architecture_of "$binary")

umask 022
folder=$built/home-assistant/dsm
rm -rf "$folder"
install -D "$binary" "$folder/dsm"
cp "$checkout"/packaging/home-assistant/* "$folder"
add_licences "$folder"
cat >>"$folder/config.yaml" <<END
version: "$(package_version)"
arch: [${architecture/x86_64/amd64}]
END
echo "$folder"
