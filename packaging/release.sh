#!/usr/bin/env bash
# Builds all the files of a release, with their checksums, and prints the path of their folder.
# Usage: packaging/release.sh [TARGET...]   By default it builds for x86_64, aarch64 and armv7.
set -euo pipefail
# shellcheck source=packaging/common.sh
source "$(dirname "$0")/common.sh"
(($#)) || set -- x86_64 aarch64 armv7
architectures=()
for target; do
    architectures+=("$(architecture_named "$target")")
done
version=$(package_version)
scripts=$checkout/packaging
[[ -z $(git -C "$checkout" status --porcelain) ]] || fail 'the checkout has changes; commit them, so that the source matches the binaries'

umask 022
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/release"

# Packs the folder $1 as the file whose name ends in $2.
pack() {
    archive "$(dirname "$1")" "$(basename "$1")" >"$work/release/dsm-$version-$2.tar.gz"
}

for architecture in "${architectures[@]}"; do
    static=$("$scripts/static.sh" "$architecture")
    install -D -t "$work/dsm" "$static"
    install -m 644 -t "$work/dsm" "$scripts/dsm.service"
    add_licences "$work/dsm"
    pack "$work/dsm" "$architecture"

    container=$("$scripts/container.sh" "$static")
    pack "$container" "$architecture-container"
    add_on=$("$scripts/home-assistant.sh" "$static")
    pack "$add_on" "$architecture-home-assistant"

    router=$("$scripts/static.sh" --router "$architecture")
    ipk=$("$scripts/openwrt.sh" "$router")
    mv "$ipk" "$work/release"
    pack "$built/openwrt/dsm" "$architecture-openwrt-sdk"

    deb=$("$scripts/deb.sh" "$architecture")
    mv "$deb" "$work/release"
done
git -C "$checkout" archive --prefix="dsm-$version/" --output "$work/release/dsm-$version-source.tar.gz" HEAD
(cd "$work/release" && sha256sum dsm* >SHA256SUMS)

folder=$built/dsm-$version
rm -rf "$folder"
mv "$work/release" "$folder"
echo "$folder"
