#!/usr/bin/env bash
# Builds a Debian package, and prints its path.
# Usage: packaging/deb.sh [BINARY | TARGET]   Without a binary it builds one, by default for this machine.
set -euo pipefail
# shellcheck source=packaging/common.sh
source "$(dirname "$0")/common.sh"
need dpkg-shlibdeps dpkg-dev

# It is linked dynamically, so that it can load plugins and resolves names as the system does.
if [[ -f ${1:-} || ${1:-} == */* ]]; then
    binary=$(realpath "$1")
else
    architecture=$(architecture_named "${1:-$(this_architecture)}")
    binary=$(build "$architecture" dynamic dist)
fi
architecture=$(architecture_of "$binary")
declare -A debian_name=([x86_64]=amd64 [aarch64]=arm64 [armv7]=armhf)
version=$(package_version)
cd "$checkout"

umask 022
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/root
put() {
    install -D -m 644 /dev/stdin "$root/$1"
}

# Lists the files at or below these paths. Git leaves out what a run has left there, such as state or a log with a token.
files_in() {
    if [[ -e .git ]]; then git -c core.quotePath=false ls-files "$@"; else find "$@" -type f; fi
}

# Copies these files and folders of the checkout to the package's documentation, with all that their pages link to.
add_documents() {
    local documents=$root/usr/share/doc/dsm file links
    files_in "$@" | while read -r file; do
        [[ ! -e $documents/$file ]] || continue
        cp --parents "$file" "$documents"
        [[ $file == *.md ]] || continue
        mapfile -t links < <(links_of "$file")
        ((${#links[@]} == 0)) || add_documents "${links[@]}"
    done
}

install -D --strip --strip-program="${gnu_target[$architecture]}-strip" "$binary" "$root/usr/bin/dsm"
run_binary "$binary" help --man | gzip -9n | put usr/share/man/man1/dsm.1.gz
run_binary "$binary" help --completions bash | put usr/share/bash-completion/completions/dsm
run_binary "$binary" help --completions zsh | put usr/share/zsh/vendor-completions/_dsm
run_binary "$binary" help --completions fish | put usr/share/fish/vendor_completions.d/dsm.fish
sed '/^\[Unit\]/,$!d; s|/usr/local/bin|/usr/bin|' packaging/dsm.service | put lib/systemd/system/dsm.service
mkdir -p "$root/etc/dsm"
add_licences "$root/usr/share/doc/dsm"
add_documents README.md CHANGELOG.md docs examples
chmod -R u=rwX,go=rX "$root/usr/share/doc/dsm"
install -D -t "$root/DEBIAN" packaging/debian/*

libraries=''
if ! is_static "$binary"; then
    mkdir "$work/debian"
    touch "$work/debian/control"
    options=(--warnings=0 -O)
    [[ $architecture == "$(this_architecture)" ]] || options+=("-l/usr/${gnu_target[$architecture]}/lib")
    libraries=$(cd "$work" && DEB_HOST_ARCH=${debian_name[$architecture]} dpkg-shlibdeps "${options[@]}" root/usr/bin/dsm)
    # The target has its libraries under their plain names, and not those of a cross compiler.
    libraries="$(sed -E 's/^[^=]*=//; s/-(amd64|arm64|armhf)-cross//g; s/:(amd64|arm64|armhf)//g' <<<"$libraries"), "
fi
put DEBIAN/control <<END
Package: dsm
Version: $version
Architecture: ${debian_name[$architecture]}
Maintainer: The dsm project
Installed-Size: $(du -sk "$root" | cut -f 1)
Depends: ${libraries}passwd
Recommends: ca-certificates, tzdata
Section: utils
Priority: optional
Description: stream processing for home gateways and buildings
 It runs networks of operators that filter, aggregate and match the readings
 of sensors, from files, sockets and MQTT, and drive actuators.
END

package=$built/dsm_${version}_${debian_name[$architecture]}.deb
mkdir -p "$built"
dpkg-deb --root-owner-group -Zgzip --build "$root" "$package" >/dev/null
echo "$package"
