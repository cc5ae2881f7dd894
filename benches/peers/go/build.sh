#!/bin/sh
# Builds the Go peer into target/peers/go.
set -eu
cd "$(dirname "$0")"
CGO_ENABLED=0 go build -o ../../../target/peers/go/peer .
