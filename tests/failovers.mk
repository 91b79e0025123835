.PHONY: test-failovers failovers-on-redis failovers-on-valkey

FAILOVERS ?= 100
VALKEY ?= $(or $(shell command -v valkey-server),build/valkey/bin/valkey-server)

test-failovers: ## Check a fleet's history through FAILOVERS failovers, on Redis and on VALKEY
	$(call packages,$(TEST_PACKAGES))
	@$(MAKE) -j$(JOBS) test-programs
	@$(MAKE) -j2 --output-sync failovers-on-redis failovers-on-valkey

run_failovers = $(1) --version && TEST_ENGINE=$(1) TEST_FAILOVERS=$(FAILOVERS) TEST_BUILD=$(BUILD) \
	$(BUILD)/server-tests --filter 'fleet_history/through_many_random_faults'

failovers-on-redis:
	@$(call run_failovers,redis-server)

failovers-on-valkey: $(VALKEY)
	@$(call run_failovers,$(VALKEY))

# Debian 12 has no package of Valkey.
build/valkey/bin/valkey-server:
	@command -v micromamba >/dev/null || \
		{ echo "Install micromamba, or give the path of a valkey-server in VALKEY." >&2; exit 1; }
	micromamba create -y -q -p $(abspath build/valkey) -c conda-forge valkey-server
