#!/usr/bin/env bash
# Runs one KRaft node on loopback, in the foreground. The broker keeps this script's process id.
#
#   kafka.sh FOLDER PORT CONTROLLER_PORT [NODE_ID VOTERS]
#
# VOTERS lists every node of a cluster, as in 1@127.0.0.1:19093,2@127.0.0.1:29093,3@127.0.0.1:39093.
# A folder that was used before keeps its data. The node is ready once it logs "Kafka Server started".
# MORE_PROPERTIES holds lines that override the ones below, and FORMAT_OPTIONS goes to the storage tool.
set -euo pipefail
# shellcheck source=tests/servers/common.sh
source "$(dirname "$0")/common.sh"

[ $# = 3 ] || [ $# = 5 ] || fail "usage: $0 FOLDER PORT CONTROLLER_PORT [NODE_ID VOTERS]"
[ -d "$kafka_jars" ] || fail "Kafka is not installed. Run: $here/install.sh servers"
folder="$1" port="$2" controller_port="$3" node_id="${4:-1}"
voters="${5:-1@127.0.0.1:$controller_port}"
IFS=, read -ra nodes <<<"$voters"
replicas=${#nodes[@]}
majority=$((replicas / 2 + 1))

mkdir -p "$folder"
cat >"$folder/server.properties" <<PROPERTIES
process.roles=broker,controller
node.id=$node_id
controller.quorum.voters=$voters
listeners=PLAINTEXT://127.0.0.1:$port,CONTROLLER://127.0.0.1:$controller_port
advertised.listeners=PLAINTEXT://127.0.0.1:$port
controller.listener.names=CONTROLLER
log.dirs=$folder/data
auto.create.topics.enable=false

default.replication.factor=$replicas
min.insync.replicas=$majority
offsets.topic.replication.factor=$replicas
transaction.state.log.replication.factor=$replicas
transaction.state.log.min.isr=$majority

# The rest keeps the node small, and lets tests see in seconds what takes minutes by default.
offsets.topic.num.partitions=3
transaction.state.log.num.partitions=1
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
log.cleaner.backoff.ms=1000
log.cleaner.dedupe.buffer.size=8388608
log.index.size.max.bytes=1048576
log.segment.delete.delay.ms=1000
PROPERTIES
printf '%s\n' "${MORE_PROPERTIES:-}" >>"$folder/server.properties"
read -ra format_options <<<"${FORMAT_OPTIONS:-}"

# Without the IPv4 flag, Java binds the IPv6 form of the address.
java=(java -XX:+UseSerialGC -Djava.net.preferIPv4Stack=true -cp "$kafka_jars/*"
  -Dorg.slf4j.simpleLogger.showDateTime=true -Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS)
if [ ! -f "$folder/data/meta.properties" ]; then
  "${java[@]}" -XX:TieredStopAtLevel=1 kafka.tools.StorageTool format \
    --cluster-id payonce-test-cluster-A --config "$folder/server.properties" "${format_options[@]}"
fi
exec "${java[@]}" -Xms256m -Xmx768m kafka.Kafka "$folder/server.properties"
