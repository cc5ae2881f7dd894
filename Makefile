.PHONY: build demo up down test test-all test-rest lint fuzz bench soak
.PHONY: chaos chaos-servers chaos-upgrade chaos-outages chaos-isolation chaos-simulation chaos-ledgers chaos-mutations

INSTALL := tests/servers/install.sh
# The tests mostly wait for servers, so more of them run at once than there are cores.
TEST_THREADS ?= 6
# With both variables set, tests and benchmarks use those servers.
SERVERS := $(if $(and $(KAFKA_BROKERS),$(REDIS_URL)),,up)
# docs/testing.md explains these, and DURATION and COMMANDS.
GATEWAY ?= plain deduplicating
OUTAGE_SECONDS ?= 60
ifndef SEED
SEED := $(strip $(shell od -An -N4 -tu4 /dev/urandom))
endif
SEEDS ?= $(SEED)..$(shell echo $$(($(SEED) + 100000)))
LEDGER_CASES ?= 20000
RELEASE ?= 97fde7a
FUZZ_TARGETS ?= amount command ledger stored
FUZZ_SECONDS ?= 600
PEER_FOLDERS := benches/peers/go benches/peers/jvm
# Where $(INSTALL) puts Go on a machine that has no recent one.
export PATH := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/payonce/go/bin:$(PATH)

build:
	@$(INSTALL) build
	cargo build --locked --release

demo: build
	cargo run --locked --release --quiet -- demo

up:
	@tests/servers/servers.sh up

down:
	@tests/servers/servers.sh down

# Fault tests start private servers, so those are installed in any case.
test: $(SERVERS)
	@$(INSTALL) build servers
	cargo test --locked --no-fail-fast -- --test-threads $(TEST_THREADS)

test-all: WHICH := --include-ignored
# Only what test-all adds, so that CI runs no test twice.
test-rest: WHICH := --ignored
test-all test-rest: $(SERVERS)
	@$(INSTALL) build servers browser clients promtool python stripe-mock other-stores
	cargo test --locked --no-fail-fast -- $(WHICH) --test-threads $(TEST_THREADS)

lint:
	@$(INSTALL) build clients lint mutations peers python
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings
	cargo clippy --locked --test chaos --example fuzz --features libfuzzer-sys -- -D warnings
	RUSTDOCFLAGS="-D warnings" cargo doc --locked --no-deps --lib
	shellcheck --external-sources .ci/run $(wildcard */*.sh */*/*.sh tests/*/mutations/*.sh $(PEER_FOLDERS:=/*.sh))
	for peer in $(PEER_FOLDERS); do $$peer/lint.sh || exit; done
	tests/clients/lint.sh
	tests/store/lint.sh
	tests/simulation/mutations/check.sh --dry-run
	tests/store/mutations/check.sh --dry-run
	luacheck benches --quiet --std luajit --globals wrk init request response done

fuzz:
	@$(INSTALL) build
	RUSTC_WORKSPACE_WRAPPER=$(CURDIR)/tests/fuzz/instrument.sh cargo build --locked --example fuzz --features libfuzzer-sys
	for target in $(FUZZ_TARGETS); do tests/fuzz/run.sh $$target $(FUZZ_SECONDS) || exit; done

# benches/harness/main.rs explains QUICK, ONLY, RUNS and BINARIES.
bench: $(SERVERS)
	@$(INSTALL) build bench peers servers
	for peer in $(PEER_FOLDERS); do $$peer/build.sh || exit; done
	@cargo bench --locked --bench harness -- $(ONLY)

# docs/testing.md explains DURATION and BINARY.
soak:
	@$(INSTALL) build servers
	cargo test --locked --release --test chaos -- soak

# One after the other, even with -j, as each needs the whole machine.
chaos:
	@echo "To repeat this run: make chaos SEED=$(SEED)"
	$(MAKE) chaos-servers SEED=$(SEED)
	$(MAKE) chaos-upgrade SEED=$(SEED)
	$(MAKE) chaos-outages
	$(MAKE) chaos-isolation
	$(MAKE) chaos-simulation SEED=$(SEED)
	$(MAKE) chaos-ledgers SEED=$(SEED)
	$(MAKE) chaos-mutations

# The proxy in front of the gateway takes four file descriptors for each call.
chaos-servers:
	@$(INSTALL) build servers
	ulimit -n "$$(ulimit -Hn)" && for gateway in $(GATEWAY); do \
	  SEED=$(SEED) GATEWAY=$$gateway cargo test --locked --release --test chaos || exit; \
	done

chaos-upgrade:
	@$(INSTALL) build servers
	old="$(or $(abspath $(OLD_BINARY)),$$(tests/chaos/release.sh $(RELEASE)))" && \
	ulimit -n "$$(ulimit -Hn)" && for gateway in $(GATEWAY); do \
	  UPGRADE_FROM="$$old" SEED=$(SEED) GATEWAY=$$gateway DURATION=20s COMMANDS=20000 \
	    cargo test --locked --release --test chaos || exit; \
	done

chaos-outages: $(SERVERS)
	@$(INSTALL) build servers
	OUTAGE_SECONDS=$(OUTAGE_SECONDS) cargo test --locked --no-fail-fast --tests outage -- --test-threads $(TEST_THREADS)

chaos-isolation: $(SERVERS)
	@$(INSTALL) build servers
	FULL_SIZE=1 cargo test --locked --release --test isolation -- --test-threads 1 --nocapture

# These two take SEED to mean one seed alone.
chaos-simulation:
	@$(INSTALL) build
	env -u SEED SEEDS=$(SEEDS) cargo test --locked --release --test simulation -- --nocapture

chaos-ledgers:
	@$(INSTALL) build
	env -u SEED SEEDS=$(SEED)..$$(($(SEED) + $(LEDGER_CASES))) cargo test --locked --release --test proof

# SEEDS is for chaos-simulation. The search for a mutant's failure keeps to its own range, so that it repeats.
chaos-mutations:
	@$(INSTALL) build mutations redis
	env -u SEEDS tests/simulation/mutations/check.sh
	tests/store/mutations/check.sh
