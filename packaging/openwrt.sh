#!/usr/bin/env bash
# Builds an .ipk for OpenWrt, and prints its path. It leaves a recipe for the SDK in the folder `openwrt/dsm` beside it.
# Usage: packaging/openwrt.sh [BINARY]   Without a static binary, it makes the router build for this machine.
set -euo pipefail
# shellcheck source=packaging/common.sh
source "$(dirname "$0")/common.sh"
need xz xz-utils
binary=$(static_binary "${1:-}" --router)
architecture=$(architecture_of "$binary")
version=$(package_version)
cd "$checkout/packaging/openwrt"

umask 022
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
recipe=$built/openwrt/dsm
root=$recipe/files
rm -rf "$recipe"
install -D "$binary" "$root/usr/bin/dsm"
install -D dsm.init "$root/etc/init.d/dsm"
install -D -m 600 dsm.config "$root/etc/config/dsm"
install -D -m 644 dsm.keep "$root/lib/upgrade/keep.d/dsm"
mkdir "$root/etc/dsm"
add_licences "$root/usr/share/doc/dsm"
sed "s/@VERSION@/$version/" Makefile >"$recipe/Makefile"

# OpenWrt has a name for each model of processor, and the binary suits a whole family. So the package is for `all`, and checks.
mkdir "$work/control"
cat >"$work/control/control" <<END
Package: dsm
Version: $version
Architecture: all
Maintainer: The dsm project
Section: utils
Require-User: dsm:dsm:dialout
Installed-Size: $(xz <"$binary" | wc -c)
Description: Stream processing for home gateways and buildings
END
echo /etc/config/dsm >"$work/control/conffiles"
declare -A suits=(
    [x86_64]='uname -m | grep -qx x86_64'
    [aarch64]='uname -m | grep -qx aarch64'
    [armv7]='uname -m | grep -qx "armv[78]l" && grep -q vfpv3 /proc/cpuinfo'
)
install /dev/stdin "$work/control/preinst" <<END
#!/bin/sh
[ -z "\$IPKG_INSTROOT" ] || exit 0
${suits[$architecture]} && exit 0
echo "this package needs an $architecture processor with a floating-point unit, and this is \$(uname -m)" >&2
exit 1
END
# OpenWrt's own functions add the user, and enable, start and stop the service.
for script in postinst prerm; do
    install /dev/stdin "$work/control/$script" <<END
#!/bin/sh
. "\$IPKG_INSTROOT/lib/functions.sh"
default_$script "\$0" "\$@"
END
done

echo 2.0 >"$work/debian-binary"
archive "$root" . >"$work/data.tar.gz"
archive "$work/control" . >"$work/control.tar.gz"
package=$built/dsm_${version}_$architecture.ipk
archive "$work" ./debian-binary ./data.tar.gz ./control.tar.gz >"$package"
echo "$package"
