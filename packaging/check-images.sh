#!/usr/bin/env bash
# Builds the container image and the add-on with buildah, and runs both against a real broker. It must run as root.
# Debian stands in for the base image of the add-on, and nginx for the Supervisor.
# Usage: packaging/check-images.sh BINARY   It must be static, and have the default features.
set -euo pipefail
# shellcheck source=packaging/checking.sh
source "$(dirname "$0")/checking.sh"
binary=$(static_binary "${1:?usage: packaging/check-images.sh BINARY}")
((EUID == 0)) || fail 'it must run as root'
need buildah buildah
need nginx nginx-light
need jq jq
debian=$(clean_debian)
use_own_network "$@"
work=$(mktemp -d)
trap 'stop_jobs; rm -rf "$work"' EXIT
cd "$work"
buildah=(buildah --root "$work/images" --runroot "$work/run" --storage-driver vfs)

# Builds the folder $1 with any further options, and prints the path of a container's root. Its settings go to `image.json`.
build_image() {
    local container
    "${buildah[@]}" build --quiet --isolation chroot --network host --tag image "${@:2}" "$1" >/dev/null
    "${buildah[@]}" inspect --type image image | jq .OCIv1.config >image.json
    container=$("${buildah[@]}" from --quiet image)
    "${buildah[@]}" mount "$container"
}

# Runs the image's command in $root as the image's user, in the background, with these variables.
start() {
    local command user
    mapfile -t command < <(jq -r '(.Entrypoint + .Cmd)[]' image.json)
    user=$(jq -r '.User // "0:0"' image.json)
    mkdir -p "$root/etc"
    echo '127.0.0.1 supervisor core-mosquitto' >"$root/etc/hosts"
    env -i PATH=/usr/sbin:/usr/bin TZ=Europe/Brussels "$@" chroot --userspec="$user" "$root" "${command[@]}" &
    dsm=$!
}

start_broker "$work"
folder=$(CARGO_TARGET_DIR=$work "$checkout/packaging/container.sh" "$binary")
root=$(build_image "$folder")
counting_network '"mqtt://core-mosquitto"' >"$root/etc/dsm/home.mdsl"
for count in 1 2; do
    start MQTT_USER=addons "MQTT_PASSWORD=${login[-1]}"
    count_to "$work" "$count"
    stop "$dsm"
done
echo 'the container counts on after a restart'

jq -n --arg password "${login[-1]}" \
    '{result: "ok", data: {host: "core-mosquitto", port: 1883, ssl: false, username: "addons", $password}}' >mqtt
cat >nginx.conf <<END
daemon off; master_process off; user root; pid $work/nginx.pid; events {}
http {
    access_log off;
    server {
        listen 127.0.0.1:80;
        if (\$http_authorization != "Bearer the-token") { return 401; }
        location = /services/mqtt { alias $work/mqtt; }
    }
}
END
nginx -e stderr -c "$work/nginx.conf" &
eventually test -e nginx.pid

base=$("${buildah[@]}" from scratch)
"${buildah[@]}" copy --quiet "$base" "$debian" / >/dev/null
"${buildah[@]}" commit --quiet --rm "$base" base >/dev/null
folder=$(CARGO_TARGET_DIR=$work "$checkout/packaging/home-assistant.sh" "$binary")
root=$(build_image "$folder" --build-arg BUILD_FROM=localhost/base)
mkdir "$root"/{config,data}
cp -a /dev/{null,urandom} "$root/dev"
: >broker.log
start SUPERVISOR_TOKEN=the-token
eventually curl --silent --output /dev/null 127.0.0.1:8080
cmp "$checkout/packaging/home-assistant/home.mdsl" "$root/config/home.mdsl"
{
    counting_network 'env("MQTT_SERVER")'
    echo 'ha_entity("Openings", value: n, openings);'
} >"$root/config/home.mdsl"
count_to "$work" 1
[[ $(mosquitto_sub "${login[@]}" -t 'homeassistant/sensor/#' -C 1 -W 60) == *Openings* ]]
curl --silent --fail --output /dev/null --header "Authorization: Bearer $(<"$root/config/dashboard-token")" 127.0.0.1:8080/metrics
stop "$dsm"
echo 'the add-on finds its broker'
