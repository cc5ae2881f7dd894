#!/bin/sh
# javac with every warning denied, then Checkstyle with Google's rules.
set -eu
cd "$(dirname "$0")"
exec mvn --batch-mode --quiet compile checkstyle:check
