#!/usr/bin/env bash
# Checks the size of the router build, unpacks its package into a root with only BusyBox, and runs the service script there.
# The few functions that the script needs of procd and UCI are stand-ins. It must run as root.
# Usage: packaging/check-openwrt.sh BINARY   It must be the router build for this machine.
set -euo pipefail
# shellcheck source=packaging/checking.sh
source "$(dirname "$0")/checking.sh"
binary=$(static_binary "${1:?usage: packaging/check-openwrt.sh BINARY}")
((EUID == 0)) || fail 'it must run as root'
need busybox busybox-static
use_own_network "$@"
work=$(mktemp -d)
trap 'stop_jobs; rm -rf "$work"' EXIT
cd "$work"

package=$(CARGO_TARGET_DIR=$work "$checkout/packaging/openwrt.sh" "$binary")
root=$work/root
install -D "$(command -v busybox)" "$root/bin/busybox"
chroot "$root" /bin/busybox --install -s /bin
busybox tar -xzf "$package"
busybox tar -xzf control.tar.gz
busybox tar -xzf data.tar.gz -C "$root"
busybox sh -e preinst
size=$(sed -n 's/^Installed-Size: //p' control)
echo "the binary takes $size bytes under xz"
((size <= 3000000))

mkdir "$root/dev"
cp -a /dev/null "$root/dev"
echo 'dsm:x:32768:32768::/:' >"$root/etc/passwd"
echo 'dsm:x:32768:' >"$root/etc/group"
echo 'CET-1CEST,M3.5.0,M10.5.0/3' >"$root/etc/TZ"
cat >"$root/etc/rc.common" <<'END'
config() { :; }
option() { eval "option_$1=\$2"; }
list() { echo "$2" >>/list; }
config_load() { : >/list; . "/etc/config/$1"; }
config_get() { eval "$1=\${option_$3:-\$4}"; }
config_list_foreach() { while read -r item; do "$3" "$item"; done </list; }
procd_open_instance() { rm -f /procd.*; }
procd_append_param() { local name=$1; shift; printf '%s\n' "$@" >>"/procd.$name"; }
procd_set_param() { procd_append_param "$@"; }
procd_close_instance() { :; }
. "$1"
"$2_service"
END

service() {
    chroot "$root" /etc/init.d/dsm "$1"
}

# Does what the service script has asked of procd.
start() {
    local variables command
    service start
    mapfile -t variables <"$root/procd.env"
    mapfile -t command <"$root/procd.command"
    env -i "${variables[@]}" "$(command -v chroot)" --userspec="$(<"$root/procd.user")" "$root" "${command[@]}" &
    dsm=$!
}

[[ $("$binary" test 2>&1 || true) == *'the build for routers has no'* ]]
[[ $(service start 2>&1) == *'no network yet'* ]]
start_broker "$work"
printf "list env '%s'\n" MQTT_USER=addons "MQTT_PASSWORD=${login[-1]}" >>"$root/etc/config/dsm"
counting_network '"mqtt://127.0.0.1"' >"$root/etc/dsm/home.mdsl"
start
count_to "$work" 1
service reload
stop "$dsm"

# As a firmware upgrade does, this keeps the files and not their folders.
(cd "$root" && find srv/dsm -type f | tar -cf "$work/kept.tar" -T - && rm -r srv && tar -xf "$work/kept.tar")
start
count_to "$work" 2
stop "$dsm"

# This is how the zone is set where there is a zoneinfo package.
rm "$root/etc/TZ"
install -D -m 644 {,"$root"}/usr/share/zoneinfo/Asia/Kolkata
ln -s /usr/share/zoneinfo/Asia/Kolkata "$root/etc/localtime"
echo 'out(hub + "/offset", payload: format(ts, "%z"), retain: true, front);' >>"$root/etc/dsm/home.mdsl"
start
count_to "$work" 3
eventually has_retained offset +0530
stop "$dsm"
