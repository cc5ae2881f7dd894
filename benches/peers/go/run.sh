#!/bin/sh
# Runs the Go peer that build.sh built. Its settings are the PEER_* variables.
set -eu
# Collecting more seldom than this costs memory and gains no speed.
export GOGC=200
exec "$(dirname "$0")/../../../target/peers/go/peer"
