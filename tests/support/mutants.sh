# shellcheck shell=bash
# Shared by the checks that take rules out.

root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")

# PATCH [OPTION...]. With fuzz, a patch could take out another rule than the one that it names.
apply() {
  patch --strip=1 --fuzz=0 --force --quiet --no-backup-if-mismatch --input="$1" "${@:2}"
}

# PATCH
still_applies() {
  apply "$1" --dry-run --directory="$root" >/dev/null && return
  echo "${1#"$root"/} no longer applies" >&2
  return 1
}

# Moves to a fresh copy of the tree. Its place never changes, so that every build but the first is incremental.
enter_copy() {
  local folder=$root/target/mutations
  # No mutant may end up among the real builds.
  export CARGO_TARGET_DIR=$folder/target CARGO_INCREMENTAL=1
  mkdir -p "$CARGO_TARGET_DIR"
  exec 9>"$folder/lock"
  flock 9
  # The libraries need not be built again.
  if [[ -d $root/target/debug && ! -d $CARGO_TARGET_DIR/debug ]]; then
    tar -C "$root/target" --exclude=incremental --exclude='*payonce*' -c debug | tar -C "$CARGO_TARGET_DIR" -x
  fi
  rm -rf "$folder/tree"
  mkdir "$folder/tree"
  cd "$folder/tree" || exit
  # With their old times, the files would let Cargo take the last run's mutant for a fresh build.
  git -C "$root" ls-files -z --cached --others --exclude-standard |
    tar -C "$root" --null --ignore-failed-read -T - -c | tar -x --touch
  # Cargo would link the program for each mutant, and these tests never run it.
  rm src/main.rs
}

# TEST. Builds it, and prints the path of its binary.
build() {
  cargo test --locked --no-run --color never --test "$1" 2>build.log || { cat build.log >&2; return 2; }
  sed -n 's/^ *Executable .*(\(.*\))$/\1/p' build.log
}
