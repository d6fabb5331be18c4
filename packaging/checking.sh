# shellcheck shell=bash
# What the scripts that check a package share. Source it.

# shellcheck source=packaging/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
trap 'echo "${0##*/}: line $LINENO failed: $BASH_COMMAND" >&2' ERR
# Debian puts the servers here.
PATH=$PATH:/usr/sbin

# Runs a command until it succeeds, and fails if it has not after two minutes.
eventually() {
    local end=$((SECONDS + 120))
    until "$@"; do
        ((SECONDS < end)) || fail "gave up waiting for: $*"
        sleep 0.2
    done
}

# Demands that standard input starts with the rows that the README shows for its first network.
has_readme_rows() {
    diff <(sed -n 1,2p) <(grep -m 2 '^{"ts"' "$checkout/README.md")
}

# Prints the path of a clean Debian, which it makes the first time. Work on a copy.
clean_debian() {
    if [[ ! -d $built/debian ]]; then
        need debootstrap debootstrap
        rm -rf "$built/debian.new"
        mkdir -p "$built"
        debootstrap --variant=minbase --include=systemd,systemd-sysv,dbus,sudo,curl,jq,mosquitto,mosquitto-clients \
            bookworm "$built/debian.new" >/dev/null
        mv "$built/debian.new" "$built/debian"
    fi
    echo "$built/debian"
}

# Starts the script again with these arguments in a network of its own, which has only a loopback, so that any port is free.
use_own_network() {
    local options=(--net)
    ((EUID == 0)) || options+=(--map-root-user)
    [[ -n ${DSM_HAS_OWN_NETWORK:-} ]] || DSM_HAS_OWN_NETWORK=1 exec unshare "${options[@]}" "$0" "$@"
    need ip iproute2
    ip link set lo up
}

# Starts a broker on port 1883 for the user `addons`, with its files in folder $1.
start_broker() {
    need mosquitto mosquitto
    need mosquitto_pub mosquitto-clients
    # shellcheck disable=SC2016 # No script may expand the password.
    login=(-h 127.0.0.1 -u addons -P 'a "hard" $password')
    mosquitto_passwd -c -b "$1/passwords" addons "${login[-1]}"
    printf '%s\n' 'listener 1883 127.0.0.1' "password_file $1/passwords" "user $(id -un)" 'log_type subscribe' >"$1/broker.conf"
    mosquitto -c "$1/broker.conf" 2>"$1/broker.log" &
    eventually mosquitto_pub "${login[@]}" -t ready -n 2>/dev/null
}

# Whether that broker has retained the text $2 under the topic $1.
has_retained() {
    [[ $(mosquitto_sub "${login[@]}" -t "$1" -C 1 -W 1 2>/dev/null) == "$2" ]]
}

# Prints a network that counts the messages on the topic `door`, given the expression $1 for its broker.
counting_network() {
    cat <<END
zone "local";
connection hub = $1 { user: env("MQTT_USER"), password: env("MQTT_PASSWORD") };
stream door { bool contact; }
door front = in(hub + "/door");
openings = aggregate(n = count(), window: sliding(24h), front);
out(hub + "/count", payload: n, retain: true, openings);
END
}

# Sends that network a message once it has subscribed, as the broker in folder $1 shows, which must make the count $2.
count_to() {
    eventually grep -q ' door$' "$1/broker.log"
    mosquitto_pub "${login[@]}" -q 1 -t door -m '{"contact":false}'
    eventually has_retained count "$2"
}

# Stops the process $1 as a service manager does, and demands that it succeeds.
stop() {
    kill "$1"
    wait "$1"
}

stop_jobs() {
    jobs -p | xargs -r kill 2>/dev/null || true
    wait
}
