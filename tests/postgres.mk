.PHONY: test-postgres

POSTGRES_PACKAGES := postgresql python3-psycopg2 python3-redis redis-server

test-postgres: ## Follow tables in a PostgreSQL cluster of its own (ONLY=pattern, SEED=N, ROUNDS=N)
	$(call packages,$(BUILD_PACKAGES) $(POSTGRES_PACKAGES))
	@$(MAKE) -j$(JOBS) $(BUILD)/tamis
	TAMIS=$(BUILD)/tamis PYTHONPATH=loadtest /usr/bin/python3 -B -m unittest discover \
		-s tests/postgres $(if $(ONLY),-k '$(ONLY)')
