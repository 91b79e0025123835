.PHONY: soak
soak: ## Run the tests at their full sizes, with 500 rounds of crashes (ONLY='suite/*')
	TEST_SOAK=1 $(MAKE) test
