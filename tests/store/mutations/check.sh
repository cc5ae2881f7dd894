#!/bin/bash
# Takes each rule in rules.txt out of Redis's scripts, and expects the test that it names to fail.
# Usage: check.sh [--dry-run]. A dry run only checks that each rule's text is still there.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
# shellcheck source=tests/support/mutants.sh
source "$here/../../support/mutants.sh"
# Each paragraph becomes one line, with tabs between its four parts.
mapfile -t rules < <(grep -v '^#' "$here/rules.txt" | awk -v RS= -F '\n' -v OFS='\t' '{ $1 = $1; print }')

read_rule() {
  IFS=$'\t' read -r rule test old new <<<"$1"
  test=${test#Fails: } old=${old#- } new=${new#+ }
}

status=0
still_applies "$here/replace-at-run-time.patch" || status=2
for line in "${rules[@]}"; do
  read_rule "$line"
  count=$(cat "$root"/src/store/redis/{*.lua,script.rs} | grep -cF -- "$old" || true)
  if [[ $count != 1 || ! $new ]]; then
    echo "tests/store/mutations/rules.txt: \"$rule\" needs a replacement, and one line with: $old" >&2
    status=2
  fi
done
if [[ ${1:-} == --dry-run ]] || ((status)); then
  exit $status
fi

enter_copy
apply "$here/replace-at-run-time.patch"
suite=$(build store)

# A failure means something only if the same test passes with all rules in place.
mapfile -t tests < <(sed -n 's/^Fails: //p' "$here/rules.txt" | sort -u)
"$suite" --exact "${tests[@]}" >run.log 2>&1 || { cat run.log >&2; exit 2; }

for line in "${rules[@]}"; do
  read_rule "$line"
  if MUTATION_OLD=$old MUTATION_NEW=$new "$suite" --exact "$test" >run.log 2>&1; then
    echo "NOT FOUND by $test: $rule"
    status=1
  # Any test would fail on a script that cannot run.
  elif grep -E 'Error compiling script|user_script:[0-9]+: ' run.log; then
    echo "BROKEN SCRIPT: $rule"
    status=1
  else
    echo "found: $rule"
  fi
done
exit $status
