#!/bin/sh
# Builds the JVM peer into target/peers/jvm, unless it is up to date.
set -eu
cd "$(dirname "$0")"
output=../../../target/peers/jvm
if [ -e "$output/built" ] && [ -z "$(find pom.xml src -newer "$output/built")" ]; then
    exit
fi
rm -rf "$output"
mvn --batch-mode --quiet compile dependency:copy-dependencies
touch "$output/built"
