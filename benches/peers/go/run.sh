#!/bin/sh
# Runs the Go peer that build.sh built. Its settings are the PEER_* variables.
set -eu
export GOGC="${GOGC:-400}"
exec "$(dirname "$0")/../../../target/peers/go/peer"
