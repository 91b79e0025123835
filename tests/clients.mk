.PHONY: test-clients

NODE_PACKAGES := $(if $(shell command -v npm),,nodejs npm)

test-clients: ## Drive the server with redis-py, node-redis, ioredis and Redis's tools (needs npm)
	$(call packages,$(BUILD_PACKAGES) python3-redis redis-tools $(NODE_PACKAGES))
	@$(MAKE) -j$(JOBS) $(BUILD)/tamis
	cd tests/clients && npm ci --silent --no-audit --no-fund
	tests/clients/run $(BUILD)/tamis
