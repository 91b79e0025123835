.PHONY: bench micro footprint sizes

bench: ## Compare with Redis sets, or with PEER_URL or PEER_COMMAND (ARGS=--help)
	$(call packages,$(BUILD_PACKAGES) redis-server redis-tools python3)
	@$(MAKE) -j$(JOBS) all
	@python3 loadtest/compare.py --build $(BUILD) $(ARGS)

micro: ## Time the library's checks, adds and builds (ARGS="ITEMS...")
	$(call packages,$(BUILD_PACKAGES))
	@$(MAKE) -j$(JOBS) $(MICROS)
	@set -e; for micro in $(MICROS); do $$micro $(ARGS); done

footprint: ## Measure memory at rest, and what one client can cost another
	$(call packages,$(BUILD_PACKAGES) python3)
	@$(MAKE) -j$(JOBS) all
	@python3 -B loadtest/footprint.py $(BUILD)

sizes: ## Measure bits per item and error rates, and draw build/sizes.svg
	$(call packages,$(BUILD_PACKAGES) python3)
	@$(MAKE) -j$(JOBS) all
	@python3 -B loadtest/sizes.py $(BUILD) $(BUILD)/sizes.svg

test-server: $(BUILD)/tamis-bench
