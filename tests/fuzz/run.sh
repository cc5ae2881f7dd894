#!/bin/sh
# Usage: run.sh TARGET SECONDS. The corpus, and any input that fails, stay in target/fuzz.
set -eu
build=${CARGO_TARGET_DIR:-target}
folder=$build/fuzz/$1
mkdir -p "$folder/corpus"
FUZZ_TARGET=$1 FUZZ_SEED_FOLDER=$folder/corpus exec "$build/debug/examples/fuzz" "$folder/corpus" \
  -max_total_time="$2" -max_len=4096 -timeout=20 -rss_limit_mb=512 -print_final_stats=1 \
  -artifact_prefix="$folder/"
