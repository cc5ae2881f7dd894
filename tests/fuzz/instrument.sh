#!/bin/sh
# Cargo runs this in the place of rustc for our own crate, so no dependency is built again.
exec "$@" -C opt-level=1 -C debug-assertions=on -C passes=sancov-module \
  -C llvm-args=-sanitizer-coverage-level=3 \
  -C llvm-args=-sanitizer-coverage-inline-8bit-counters \
  -C llvm-args=-sanitizer-coverage-pc-table \
  -C llvm-args=-sanitizer-coverage-trace-compares
