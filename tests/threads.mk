.PHONY: test-threads

# Criterion crashes under ThreadSanitizer, so ordinary tests drive an instrumented server.
TSAN_SUITES ?= *

test-threads: ## Run the race programs, and the server's tests, under ThreadSanitizer
	$(call packages,$(TEST_PACKAGES))
	@$(MAKE) -j$(JOBS) VARIANT=tsan all race-programs
	@$(MAKE) VARIANT=tsan test-races
	@$(MAKE) -j$(JOBS) test-programs
	@$(MAKE) test-server SERVER_BUILD=build/tsan ONLY='$(or $(ONLY),$(TSAN_SUITES)/*)'

.PHONY: race-programs
race-programs: $(RACES) $(SHIMS)
