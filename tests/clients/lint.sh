#!/usr/bin/env bash
# Checks the Python and Java of the examples and of the tests.
set -euo pipefail
cd "$(dirname "$0")/../.."
cache="${XDG_CACHE_HOME:-$HOME/.cache}/payonce"
output=target/clients
python=(examples/python tests/clients tests/serve tests/stripe)

"$cache/python/bin/ruff" format --quiet --no-cache --line-length 100 --target-version py315 --diff "${python[@]}"
"$cache/python/bin/ruff" check --quiet --no-cache --line-length 100 --target-version py315 "${python[@]}"
"$cache/python/bin/mypy" --strict --cache-dir "$output/mypy" "${python[@]}"

compile() {
  javac -Xlint:all,-classfile -Werror -proc:none -d "$output/classes" -cp "$cache/$1/*" "$2"
}
compile spring-jars examples/spring/src/main/java/example/Pay.java
compile connect-jars tests/clients/ConnectRecord.java
mvn --batch-mode --quiet --file tests/clients/pom.xml checkstyle:check
