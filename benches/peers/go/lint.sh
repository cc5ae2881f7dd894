#!/bin/sh
# Checks the Go peer with gofmt, go vet and staticcheck.
set -eu
cd "$(dirname "$0")"
export CGO_ENABLED=0
gofmt -d .
test -z "$(gofmt -l .)"
go vet .
go run honnef.co/go/tools/cmd/staticcheck@v0.8.2 .
