#!/bin/sh
# Becomes the JVM peer. Its settings are the PEER_* variables in Settings.java.
set -eu
output="$(dirname "$0")/../../../target/peers/jvm"
exec java -XX:+UseSerialGC -Xms256m -Xmx1g -Xmn128m \
    -Dio.netty.leakDetection.level=disabled \
    -Dio.netty.buffer.checkAccessible=false -Dio.netty.buffer.checkBounds=false \
    -Dvertx.disableMetrics=true -Dvertx.disableContextTimings=true \
    -Dvertx.disableHttpHeadersValidation=true \
    -Dorg.slf4j.simpleLogger.defaultLogLevel=error \
    -cp "$output/classes:$output/lib/*" peer.Main
