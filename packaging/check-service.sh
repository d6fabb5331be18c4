#!/usr/bin/env bash
# Follows docs/gateway.md in a clean Debian under a real systemd, which has no network but its loopback. Then it starts the
# service that `dsm new` writes. It must run as root.
# Usage: packaging/check-service.sh PACKAGE [OLDER_PACKAGE]   With an older one, it starts from that and upgrades.
set -euo pipefail
# shellcheck source=packaging/checking.sh
source "$(dirname "$0")/checking.sh"
package=${1:?usage: packaging/check-service.sh PACKAGE [OLDER_PACKAGE]}
older=${2:-$package}
((EUID == 0)) || fail 'it must run as root'
need systemd-nspawn systemd-container

debian=$(clean_debian)
work=$(mktemp -d)
root=$work/root
group=$(findmnt -nfo TARGET -t cgroup2)$(sed -n 's/^0:://p' /proc/self/cgroup)/dsm-check-$$
container='' init=''
clean_up() {
    if (($? != 0)) && [[ -n $init ]]; then
        inside journalctl -u 'dsm*' -n 30 --no-pager || true
    fi
    if [[ -n $container ]]; then
        kill -KILL "${init:-$container}" || true
        wait "$container" || true
    fi
    find "$group" -depth -type d -delete || true
    rm -rf "$work"
}
trap clean_up EXIT

inside() {
    nsenter --all --target "$init" --wdns=/root env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin HOME=/root DEBIAN_FRONTEND=noninteractive "$@"
}

# Prints the guide's code block in language $1 whose number is $2.
block() {
    awk -v fence="\`\`\`$1" -v wanted="$2" '
        $0 == "```" { inside = 0 }
        inside { print; found = 1 }
        $0 == fence && ++seen == wanted { inside = 1 }
        END { exit !found }' "$checkout/docs/gateway.md"
}

follow() {
    local -A number=([start]=1 [change]=2 [back-up]=3 [restore]=4 [upgrade]=5 [remove]=6)
    local commands
    commands=$(block sh "${number[$1]}")
    echo "$1"
    inside bash -ec "$commands" >/dev/null
}

property() {
    inside systemctl show dsm --value --property "$1"
}

has_property() {
    [[ $(property "$1") == "$2" ]]
}

has_count() {
    [[ $(inside mosquitto_sub -t home/openings -C 1 -W 1 2>/dev/null) == "$1" ]]
}

# Opens the door, which must make the count $1.
open_door() {
    inside mosquitto_pub -q 1 -t zigbee2mqtt/front-door -m '{"contact":false}'
    eventually has_count "$1"
}

has_logged() {
    [[ $(inside journalctl -u "$1") == *"$2"* ]]
}

has_init() {
    local nspawn
    kill -0 "$container" || fail "the container did not start: $(<"$work/boot.log")"
    nspawn=$(pgrep -P "$container") && init=$(pgrep -P "$nspawn" -x systemd)
}

cp -a "$debian" "$root"
echo 'APT::Get::Assume-Yes "true"; APT::Sandbox::User "root";' >"$root/etc/apt/apt.conf.d/unattended"
echo gateway >"$root/etc/hostname"
echo '127.0.0.1 localhost gateway' >"$root/etc/hosts"
echo 'log_type subscribe' >"$root/etc/mosquitto/conf.d/log.conf"
rm -rf "$root"/var/lib/apt/lists/*
block mdsl 1 >"$root/root/home.mdsl"
cp "$older" "$root/root/older.deb"
cp "$package" "$root/root/dsm_new.deb"

# The container gets a cgroup of its own, so that it needs no systemd on this machine and moves no other process.
mkdir "$group"
(
    echo "$BASHPID" >"$group/cgroup.procs"
    # shellcheck disable=SC2016 # The inner shell expands it.
    exec unshare --cgroup --pid --mount-proc --kill-child \
        sh -c 'mount -t tmpfs none /run && mount -t cgroup2 none /sys/fs/cgroup && exec "$@"' - \
        systemd-nspawn --quiet --boot --directory "$root" --machine gateway --private-network --register=no --keep-unit --console=passive
) >"$work/boot.log" 2>&1 &
container=$!
eventually has_init
eventually inside systemctl --quiet is-active mosquitto 2>/dev/null

inside apt-get install -qq ./older.deb >/dev/null
follow start
eventually grep -q front-door "$root/var/log/mosquitto/mosquitto.log"
open_door 1
follow upgrade
has_property Type notify
has_property StatusText running
open_door 2
inside dsm run /usr/share/doc/dsm/examples/office/stuffy.mdsl | has_readme_rows

process=$(property MainPID)
echo 'out("mqtt://localhost/home/door", payload: contact, retain: true, front);' >>"$root/etc/dsm/home.mdsl"
follow change
open_door 3
[[ $(inside mosquitto_sub -t home/door -C 1 -W 60) == false ]]
cp "$root/etc/dsm/home.mdsl" "$work/sound.mdsl"
echo 'a mistake' >>"$root/etc/dsm/home.mdsl"
inside systemctl reload dsm 2>/dev/null && fail 'a broken network was reloaded'
[[ $(property StatusText) == *refused ]]
open_door 4
has_property MainPID "$process"
cp "$work/sound.mdsl" "$root/etc/dsm/home.mdsl"

[[ $(stat -c %a:%u "$root/etc/dsm/environment") == 600:0 ]]
sed -i 's/^# DSM_OPTIONS/DSM_OPTIONS/' "$root/etc/dsm/environment"
follow back-up
eventually inside curl --silent --fail --output /dev/null 127.0.0.1:8080/healthz
open_door 5
open_door 6
follow restore
open_door 5

follow remove
[[ ! -e $root/usr/bin/dsm ]]
has_property ActiveState inactive
cmp "$work/sound.mdsl" "$root/etc/dsm/home.mdsl"
follow upgrade
inside systemctl enable --now dsm
open_door 6

echo watchdog
cc -shared -fPIC -I "$checkout/plugin/include" "$checkout/cli/tests/plugins/faulty.c" -o "$root/etc/dsm/faulty.so"
echo 'plugin "faulty.so"; hung = echo(front); out("-", hung);' >>"$root/etc/dsm/home.mdsl"
mkdir "$root/etc/systemd/system/dsm.service.d"
printf '[Service]\nWatchdogSec=4\nRestartSec=1\nEnvironment=FAULT=hangs\n' >"$root/etc/systemd/system/dsm.service.d/hang.conf"
mkfifo "$root/go-on"
inside systemctl daemon-reload
inside systemctl stop mosquitto
inside systemctl restart dsm
sleep 10
has_property NRestarts 0
inside systemctl start mosquitto
open_door 7
rm "$root/go-on"
eventually has_property NRestarts 1
[[ $(inside journalctl -u dsm) == *'hung'*'has made no progress'*'Watchdog timeout'* ]]
open_door 8

echo new
inside systemctl disable --quiet --now dsm
inside useradd --create-home ada
chmod 700 "$root/home/ada"
folder='/home/ada/my 100% house'
# The program lies where cargo puts it, and the broker takes any login.
inside sudo -u ada install -D /usr/bin/dsm /home/ada/.cargo/bin/dsm
inside sudo -u ada /home/ada/.cargo/bin/dsm new "$folder" --recipe occupied --broker mqtt://ada:tulip@localhost &>/dev/null
unit=dsm-my-100--house
inside env -C "$folder" bash -ec "$(sed -n 's/^#   //p' "$root$folder/$unit.service")" >/dev/null
eventually grep -q study-motion "$root/var/log/mosquitto/mosquitto.log"
inside mosquitto_pub -q 1 -t zigbee2mqtt/study-motion -m '{"occupancy":true}'
[[ $(inside mosquitto_sub -t home/study/occupied -C 1 -W 60) == true ]]
# Many editors save by replacing the file, as this does.
inside sudo -u ada sed -i '1i // Edited.' "$folder/home.mdsl"
echo 'out(broker + "/home/motion", payload: occupancy, retain: true, motion);' >>"$root$folder/home.mdsl"
inside systemctl reload "$unit"
inside mosquitto_pub -q 1 -t zigbee2mqtt/study-motion -m '{"occupancy":false}'
[[ $(inside mosquitto_sub -t home/motion -C 1 -W 60) == false ]]
inside systemctl restart "$unit"
eventually has_logged "$unit" 'resumed from checkpoint'
