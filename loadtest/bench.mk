.PHONY: bench micro measure sizes

bench: ## Compare with an ideal server, and with Redis sets or PEER_URL or PEER_COMMAND (ARGS=--help)
	$(call packages,$(BUILD_PACKAGES) redis-server redis-tools python3)
	@$(MAKE) -j$(JOBS) all $(BUILD)/ideal
	@python3 loadtest/compare.py --build $(BUILD) $(ARGS)

$(BUILD)/ideal: loadtest/ideal/server.c
	@$(CC) $(ALL_CFLAGS) -O3 -march=native -fno-stack-protector $(LDFLAGS) -o $@ $< -luv

micro: ## Time the library's checks, adds and builds (ARGS="ITEMS...")
	$(call packages,$(BUILD_PACKAGES))
	@$(MAKE) -j$(JOBS) $(MICROS)
	@set -e; for micro in $(MICROS); do $$micro $(ARGS); done

measure: ## Measure the rest of docs/performance.md (ONLY=footprint, stalls, durability, loads, fleet or postgres)
	$(call packages,$(BUILD_PACKAGES) $(POSTGRES_PACKAGES) python3 procps redis-tools wpolish)
	@$(MAKE) -j$(JOBS) all
	@set -e; for name in $(or $(ONLY),footprint stalls durability loads fleet postgres); do \
		/usr/bin/python3 -B loadtest/$$name.py $(BUILD); done

sizes: ## Measure bits per item and error rates, and draw build/sizes.svg
	$(call packages,$(BUILD_PACKAGES) python3)
	@$(MAKE) -j$(JOBS) all
	@python3 -B loadtest/sizes.py $(BUILD) $(BUILD)/sizes.svg

test-server: $(BUILD)/tamis-bench
$(BUILD)/server-tests: $(call objects,loadtest/histogram.c)
