.PHONY: test-monitoring

MONITORING_PACKAGES := prometheus prometheus-redis-exporter python3-redis redis-server redis-tools \
	openssl

test-monitoring: ## Check metrics and alerts with Prometheus's own tools, and TLS with real clients
	$(call packages,$(BUILD_PACKAGES) $(MONITORING_PACKAGES))
	@$(MAKE) -j$(JOBS) $(BUILD)/tamis
	TAMIS=$(BUILD)/tamis /usr/bin/python3 -B tests/monitoring/test_monitoring.py
