#!/usr/bin/env bash
# Checks Redis's scripts, each joined as the store joins it.
set -euo pipefail
cd "$(dirname "$0")/../../src/store/redis"

check() {
  cat "$@" | luacheck - --filename "$*" --std lua51 --read-globals redis KEYS ARGV --no-max-line-length --quiet
}
check marker.lua apply.lua
check marker.lua upkeep.lua
check lock.lua
check harmless.lua marker.lua rehearsal.lua
check rights.lua
