#!/bin/bash
# Takes each rule out of a copy of the tree, and runs seeds until one fails as the patch's `Finds:` line says.
# Usage: check.sh [--dry-run] [PATCH...]. SEEDS sets the range that is searched. A dry run only tries the patches.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
# shellcheck source=tests/support/mutants.sh
source "$here/../../support/mutants.sh"
is_dry=false
if [[ ${1:-} == --dry-run ]]; then
  is_dry=true
  shift
fi
(($#)) || set -- "$here"/*.patch
mapfile -t patches < <(realpath "$@")

status=0
for patch in "${patches[@]}"; do
  still_applies "$patch" || status=2
  grep -q '^Finds: .' "$patch" || { echo "$patch has no Finds: line" >&2; status=2; }
done
if $is_dry || ((status)); then
  exit $status
fi

enter_copy
for patch in "${patches[@]}"; do
  failure=$(sed -n 's/^Finds: //p' "$patch")
  apply "$patch"
  simulation=$(build simulation)
  # SEED would mean one seed alone, and `make chaos` sets it.
  env -u SEED SEEDS="${SEEDS:-0..20000}" UNTIL="$failure" "$simulation" every_seed --nocapture >run.log 2>&1 || true
  if seed=$(grep -m1 -o '^seed [0-9]*' run.log); then
    echo "$(basename "$patch" .patch): $seed finds \"$failure\""
  else
    echo "$(basename "$patch" .patch): NO seed finds \"$failure\""
    status=1
  fi
  apply "$patch" --reverse
done
exit $status
