#!/usr/bin/env bash
# Apache Kafka on loopback, from Apache's own jars. Needs Maven and a JDK of version 17 or later.
#
#   kafka.sh fetch                          fetches the jars, as every other command does if need be
#   kafka.sh broker DIR PORT [NAME=VALUE…]  runs a broker in KRaft mode, with its controller at PORT + 1
#   kafka.sh client PORT COMMAND…           runs Client.java against it
#   kafka.sh streams PORT ARGUMENT…         runs Streams.java against it
set -euo pipefail
here=$(dirname "$(realpath "$0")")
home=$here/../../target/peers/kafka

fetch() {
    mkdir -p "$home"
    local sum
    sum=$(cat "$here/pom.xml" "$here"/*.java | cksum)
    (
        flock 9
        [[ -e $home/sum && $(<"$home/sum") == "$sum" ]] && exit
        rm -rf "$home/jars" "$home/classes"
        mvn --quiet --batch-mode -f "$here/pom.xml" dependency:copy-dependencies \
            -DoutputDirectory="$home/jars" -DmarkersDirectory="$home/markers" >&2
        javac -Xlint:all,-classfile,-path -Werror -proc:none -cp "$home/jars/*" -d "$home/classes" "$here"/*.java
        echo "$sum" >"$home/sum"
    ) 9>"$home/lock"
}

java=(java -cp "$home/classes:$home/jars/*" -Dorg.slf4j.simpleLogger.defaultLogLevel=error)
# For programs that end before the optimising compiler pays.
brief=(-XX:TieredStopAtLevel=1 -XX:+UseSerialGC)

broker() {
    local folder port=$2
    mkdir -p "$1"
    folder=$(realpath "$1")
    shift 2
    cat >"$folder/server.properties" <<END
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@127.0.0.1:$((port + 1))
controller.listener.names=CONTROLLER
inter.broker.listener.name=PLAINTEXT
listeners=PLAINTEXT://127.0.0.1:$port,CONTROLLER://127.0.0.1:$((port + 1))
log.dirs=$folder/data
auto.create.topics.enable=false
group.initial.rebalance.delay.ms=0
offsets.topic.num.partitions=1
offsets.topic.replication.factor=1
transaction.state.log.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
END
    # Of two lines with one name, the later counts.
    printf '%s\n' "$@" >>"$folder/server.properties"
    [[ -e $folder/data/meta.properties ]] || "${java[@]}" "${brief[@]}" kafka.tools.StorageTool format \
        --cluster-id ZHNtLW9uLWxvb3BiYWNrLg --config "$folder/server.properties" >/dev/null
    exec "${java[@]}" -Xmx1g kafka.Kafka "$folder/server.properties"
}

case ${1-} in
fetch) fetch ;;
broker) fetch; broker "${@:2}" ;;
client) fetch; exec "${java[@]}" "${brief[@]}" Client "127.0.0.1:$2" "${@:3}" ;;
streams) fetch; exec "${java[@]}" Streams "127.0.0.1:$2" "${@:3}" ;;
*)
    sed -n '2,7s/^# \?//p' "$0" >&2
    exit 2
    ;;
esac
