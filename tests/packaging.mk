# Tests of what is shipped. They build a great deal, so `make test` leaves them out.
.PHONY: test-packages test-clang test-image test-arm

test-packages: ## Use the .deb, an installed clone and the tarball (ONLY=bare, deb, clone or dist)
	$(call packages,$(BUILD_PACKAGES) dpkg-dev git g++ groff-base lintian redis-tools)
	+@tests/packaging/packages $(BUILD) $(VERSION) $(or $(ONLY),bare deb clone dist)

test-clang: ## Build everything with clang, without warnings, and run the tests of lib/ and proto/
	$(call packages,$(TEST_PACKAGES) clang)
	@$(MAKE) -j$(JOBS) BUILD=build/clang CC=clang WERROR=1 test-programs
	@$(MAKE) BUILD=build/clang CC=clang test-core

test-image: ## As root: build the container image with buildah, pulling nothing, and use it
	$(call packages,buildah mmdebstrap redis-tools)
	+@tests/packaging/image

# Criterion runs each test by executing itself, which under qemu-user takes a change to the kernel's
# settings. On that side a stand-in takes its place.
ARM := build/arm
ARM_RUN := qemu-aarch64 -L /usr/aarch64-linux-gnu
# qemu-user reports success for MADV_POPULATE_WRITE, and does nothing.
NOT_EMULATED := pages/promotion_brings_a_block_into_memory_*
PORTABLE := $(BUILD)/obj/tests/packaging/portable_test.o

test-arm: ## Run the tests of lib/ and proto/ on emulated aarch64, and read its filter files
	$(call packages,$(TEST_PACKAGES) gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user)
	@$(MAKE) -j$(JOBS) $(BUILD)/portable-tests
	@$(MAKE) -j$(JOBS) BUILD=$(ARM) CC=aarch64-linux-gnu-gcc AR=aarch64-linux-gnu-ar \
		CPPFLAGS='-isystem tests/packaging' $(ARM)/emulated-tests
	@rm -rf $(ARM)/files && mkdir $(ARM)/files
	TEST_FILES=$(ARM)/files $(ARM_RUN) $(ARM)/emulated-tests '$(or $(ONLY),*)' 'portable/*' \
		'!$(NOT_EMULATED)'
	TEST_FILES=$(ARM)/files TEST_COMPARE=yes $(BUILD)/portable-tests

$(BUILD)/portable-tests: $(PORTABLE) $(SUPPORT) $(CORE)
	@$(LINK) -lcriterion -lm

$(BUILD)/emulated-tests: $(call objects,tests/packaging/runner.c $(call sources,tests/lib tests/proto)) \
		$(PORTABLE) $(SUPPORT) $(CORE)
	@$(LINK) -lm
