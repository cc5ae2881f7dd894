#!/bin/bash
# Takes each rule out of a copy of the tree, and runs seeds until one fails as the patch's `Finds:` line says.
# Usage: check.sh [PATCH...]. SEEDS sets the range that is searched.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
root=$(realpath "$here/../../..")
(($#)) || set -- "$here"/*.patch
mapfile -t patches < <(realpath "$@")

copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
git -C "$root" ls-files -z | tar -C "$root" --null -T - -c | tar -C "$copy" -x
# The libraries need not be built again, and no mutant may end up in the real target folder.
export CARGO_TARGET_DIR=$copy/target
mkdir "$CARGO_TARGET_DIR"
if [[ -d $root/target/debug ]]; then
  tar -C "$root/target" --exclude=incremental --exclude='*payonce*' -c debug | tar -C "$CARGO_TARGET_DIR" -x
fi
cd "$copy"

status=0
for patch in "${patches[@]}"; do
  failure=$(sed -n 's/^Finds: //p' "$patch")
  [[ $failure ]] || { echo "$patch has no Finds: line" >&2; exit 2; }
  patch -p1 --quiet --no-backup-if-mismatch <"$patch"
  cargo test --quiet --no-run --test simulation 2>build.log || { cat build.log >&2; exit 2; }
  SEEDS=${SEEDS:-0..20000} UNTIL=$failure \
    cargo test --quiet --test simulation every_seed -- --nocapture >run.log 2>&1 || true
  if seed=$(grep -m1 -o '^seed [0-9]*' run.log); then
    echo "$(basename "$patch" .patch): $seed finds \"$failure\""
  else
    echo "$(basename "$patch" .patch): NO seed finds \"$failure\""
    status=1
  fi
  patch -p1 --quiet --no-backup-if-mismatch --reverse <"$patch"
done
exit $status
