#!/usr/bin/env bash
# Prints the path of a past commit's release binary, which it builds from git unless it is there.
set -euo pipefail
cd "$(dirname "$0")/../.."
commit=${1:?usage: $0 COMMIT}
folder=$PWD/target/releases/$commit

if [ ! -x "$folder/payonce" ]; then
  if ! git cat-file -e "$commit^{commit}"; then
    echo "error: this checkout lacks $commit. Run 'git fetch --unshallow', or set OLD_BINARY." >&2
    exit 1
  fi
  mkdir -p "$folder/tree"
  git archive "$commit" | tar -C "$folder/tree" -x
  cargo build --locked --release --bin payonce --manifest-path "$folder/tree/Cargo.toml" --target-dir "$folder/tree/target" >&2
  mv "$folder/tree/target/release/payonce" "$folder/payonce"
  rm -rf "$folder/tree"
fi
echo "$folder/payonce"
