#!/bin/sh
# Becomes the JVM peer. Its settings are the PEER_* variables in Settings.java.
# With the argument "plain", a bare poll loop replaces Parallel Consumer.
set -eu
output="$(dirname "$0")/../../../target/peers/jvm"
exec java -XX:+UseParallelGC -Xms512m -Xmx1g -Xmn256m \
    -Dio.netty.leakDetection.level=disabled \
    -Dio.netty.buffer.checkAccessible=false -Dio.netty.buffer.checkBounds=false \
    -Dvertx.disableMetrics=true -Dvertx.disableContextTimings=true \
    -Dvertx.disableHttpHeadersValidation=true \
    -Dorg.slf4j.simpleLogger.defaultLogLevel=error \
    -cp "$output/classes:$output/lib/*" peer.Main "$@"
