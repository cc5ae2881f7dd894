#!/usr/bin/env bash
# Installs what is missing, or names the command that does.
set -euo pipefail
# shellcheck source=tests/servers/common.sh
source "$(dirname "$0")/common.sh"

# Each argument is PROGRAM:PACKAGE, or LIBRARY.pc:PACKAGE for a library's headers.
debian_packages() {
  local need missing=()
  for need in "$@"; do
    case "${need%:*}" in
      *.pc) pkg-config --exists "${need%.pc:*}" 2>/dev/null ;;
      *) command -v "${need%:*}" >/dev/null ;;
    esac || missing+=("${need#*:}")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  if [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then
    fail "some packages are missing. On Debian or Ubuntu, run: sudo apt-get install ${missing[*]}"
  fi
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}"
}

# FOLDER POM
jars() {
  ! cmp --silent "$2" "$1/pom.xml" || return 0
  debian_packages mvn:maven
  echo "Fetching $(basename "$1")"
  mkdir -p "$cache"
  local partial
  partial="$(mktemp -d "$cache/partial.XXXXXX")"
  mvn --batch-mode --quiet --file "$2" dependency:copy-dependencies -DoutputDirectory="$partial"
  cp "$2" "$partial/pom.xml"
  rm -rf "$1"
  mv "$partial" "$1"
}

# FOLDER PROGRAM VERSIONS
conda_package() {
  [ ! -x "$cache/$1/bin/$2" ] || return 0
  local install=(micromamba create --yes --quiet --prefix "$cache/$1" --channel conda-forge "$2$3")
  command -v micromamba >/dev/null ||
    fail "$2$3 is missing. Install micromamba, then run: ${install[*]@Q}"
  echo "Fetching $2$3"
  "${install[@]}"
}

system_redis() {
  debian_packages redis-server:redis-server
  local version
  version="$(redis-server --version | sed -n 's/.* v=\([0-9.]*\).*/\1/p')"
  [ "${version%%.*}" -ge 7 ] ||
    fail "redis-server is version $version, and payonce needs 7.0 or later. Debian 12 and Ubuntu 24.04 have that," \
      "but Ubuntu 22.04 has 6. Install a later one, as from packages.redis.io, and put it first on PATH."
}

# VERSION WHO_NEEDS_IT
java_since() {
  local version
  version="$(java -version 2>&1 | sed -n 's/.* version "\([0-9]*\).*/\1/p')"
  [ "$version" -ge "$1" ] ||
    fail "java is version $version, and $2 needs $1 or later. Install a later JDK, and put it first on PATH."
}

# Debian's is too old for the Go peer's libraries.
go_toolchain() {
  local wanted found
  wanted="$(sed -n 's/^go \([0-9]*\.[0-9]*\).*/\1/p' "$here/../../benches/peers/go/go.mod")"
  found="$(go env GOVERSION 2>/dev/null || true)"
  printf '%s\n' "$wanted" "${found#go}" | sort --version-sort --check=quiet ||
    conda_package go go "-nocgo>=$wanted"
}

python_packages() {
  local environment="$cache/python" wanted="$here/requirements.txt"
  ! cmp --silent "$wanted" "$environment/requirements.txt" || return 0
  python3 -c 'import ensurepip' 2>/dev/null || debian_packages python3-venv:python3-venv
  echo "Fetching Python packages"
  [ -x "$environment/bin/pip" ] || python3 -m venv "$environment"
  "$environment/bin/pip" install --quiet --disable-pip-version-check --no-deps --requirement "$wanted"
  cp "$wanted" "$environment/requirements.txt"
}

stripe_mock() {
  local folder="$cache/stripe-mock" wanted="$here/../stripe"
  debian_packages node:nodejs npm:npm
  ! cmp --silent "$wanted/package-lock.json" "$folder/installed.json" || return 0
  echo "Fetching stripe-stateful-mock"
  mkdir -p "$folder"
  cp "$wanted/package.json" "$wanted/package-lock.json" "$folder"
  (cd "$folder" && npm ci --silent --ignore-scripts --no-audit --no-fund)
  cp "$wanted/package-lock.json" "$folder/installed.json"
}

for part in "$@"; do
  case "$part" in
    build) debian_packages g++:g++ make:make pkg-config:pkg-config openssl.pc:libssl-dev zlib.pc:zlib1g-dev ;;
    browser) debian_packages chromium:chromium ;;
    bench) debian_packages kcat:kcat redis-benchmark:redis-tools wrk:wrk ;;
    clients)
      debian_packages curl:curl javac:default-jdk-headless kcat:kcat
      java_since 25 "the Spring example"
      jars "$cache/spring-jars" "$here/../../examples/spring/pom.xml"
      jars "$cache/connect-jars" "$here/../clients/pom.xml"
      ;;
    lint) debian_packages shellcheck:shellcheck luacheck:lua-check ;;
    mutations) debian_packages git:git patch:patch ;;
    peers)
      debian_packages javac:default-jdk-headless mvn:maven
      java_since 25 "the Java peer"
      go_toolchain
      ;;
    promtool) debian_packages promtool:prometheus ;;
    python) python_packages ;;
    redis) system_redis ;;
    servers)
      # One call, so that a user who is not root is given one command.
      needs=(java:default-jre-headless redis-server:redis-server setsid:util-linux)
      [ -d "$kafka_jars" ] || needs+=(mvn:maven)
      debian_packages "${needs[@]}"
      system_redis
      java_since 17 Kafka
      [ -d "$kafka_jars" ] || jars "$kafka_jars" "$here/pom.xml"
      ;;
    stripe-mock) stripe_mock ;;
    other-stores)
      conda_package redis-8 redis-server '>=8'
      conda_package valkey valkey-server ''
      ;;
    *) fail "usage: $0 [build] [browser] [bench] [clients] [lint] [mutations] [peers] [promtool] [python] [redis] [servers] [stripe-mock] [other-stores]" ;;
  esac
done
