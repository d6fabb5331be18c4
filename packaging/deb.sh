#!/usr/bin/env bash
# Builds target/dsm_VERSION_ARCH.deb for this machine, and prints its path. It needs dpkg-dev.
# Usage: packaging/deb.sh [BINARY]   Without a binary, it builds one with the `dist` profile.
set -euo pipefail
binary=${1:+$(realpath "$1")}
cd "$(dirname "$0")/.."
if [[ -z $binary ]]; then
    cargo build --locked --profile dist -p dsm
    binary=$PWD/target/dist/dsm
fi

umask 022
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/root
put() {
    install -D -m "${2:-644}" /dev/stdin "$root/$1"
}

install -D -s "$binary" "$root/usr/bin/dsm"
"$binary" help --man | gzip -9n | put usr/share/man/man1/dsm.1.gz
"$binary" help --completions bash | put usr/share/bash-completion/completions/dsm
"$binary" help --completions zsh | put usr/share/zsh/vendor-completions/_dsm
"$binary" help --completions fish | put usr/share/fish/vendor_completions.d/dsm.fish
sed '/^\[Unit\]/,$!d; s|/usr/local/bin|/usr/bin|' packaging/dsm.service | put lib/systemd/system/dsm.service
mkdir -p "$root/usr/share/doc/dsm" "$root/etc/dsm"
cp -r README.md CHANGELOG.md LICENSE-APACHE LICENSE-MIT docs examples "$root/usr/share/doc/dsm"
put usr/share/doc/dsm/copyright <<'END'
Copyright (c) The dsm authors

dsm is licensed under the MIT licence or the Apache License, Version 2.0, at your choice.
LICENSE-MIT and LICENSE-APACHE, in this folder, hold their texts.
END

# The service is not enabled, since there is no network for it to run yet.
put DEBIAN/postinst 755 <<'END'
#!/bin/sh
set -e
getent passwd dsm >/dev/null || useradd --system --user-group --home-dir /var/lib/dsm --shell /usr/sbin/nologin dsm
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload
    systemctl try-restart dsm
fi
END
put DEBIAN/prerm 755 <<'END'
#!/bin/sh
set -e
if [ "$1" = remove ] && [ -d /run/systemd/system ]; then
    systemctl disable --now dsm
fi
END

mkdir "$work/debian"
touch "$work/debian/control"
libraries=$(cd "$work" && dpkg-shlibdeps -O root/usr/bin/dsm 2>/dev/null)
version=$("$binary" --version | cut -d ' ' -f 2)
architecture=$(dpkg --print-architecture)
put DEBIAN/control <<END
Package: dsm
Version: $version
Architecture: $architecture
Maintainer: The dsm project
Installed-Size: $(du -sk "$root" | cut -f 1)
Depends: ${libraries#*=}, passwd, tzdata
Recommends: ca-certificates
Section: utils
Priority: optional
Description: stream processing for home gateways and buildings
 It runs networks of operators that filter, aggregate and match the readings
 of sensors, from files, sockets and MQTT, and drive actuators.
END

package=target/dsm_${version}_$architecture.deb
mkdir -p target
dpkg-deb --root-owner-group -Zgzip --build "$root" "$package" >/dev/null
echo "$package"
