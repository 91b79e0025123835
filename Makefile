# `make help` lists the targets. VARIANT=asan or VARIANT=tsan builds under build/<variant>.

VERSION := 1.0.0
VARIANT ?= release
BUILD ?= $(if $(filter release,$(VARIANT)),build,build/$(VARIANT))
JOBS ?= $(shell nproc)
MAKEFLAGS += --no-builtin-rules --no-print-directory
.DELETE_ON_ERROR:
.SECONDARY:

BUILD_PACKAGES := gcc libc6-dev pkg-config libuv1-dev libxxhash-dev libhiredis-dev libssl-dev \
	zlib1g-dev libcsv-dev liblua5.4-dev libyajl-dev libhttp-parser-dev \
	libpq-dev libarchive-dev liblzma-dev libzstd-dev libbz2-dev liblz4-dev nettle-dev
TEST_PACKAGES := $(BUILD_PACKAGES) libcriterion-dev redis-server redis-sentinel redis-tools openssl \
	bzip2 lz4 xz-utils zip zstd
LINT_PACKAGES := $(TEST_PACKAGES) clang-format clang-tidy
FUZZ_PACKAGES := $(BUILD_PACKAGES) clang libclang-rt-dev
packages = $(if $(filter no,$(INSTALL_PACKAGES)),@:,@.ci/packages $(1))

WARNINGS := -Wall -Wextra -Wpedantic -Wconversion -Wshadow -Wformat=2 -Wundef -Wvla -Wcast-qual \
	-Wstrict-prototypes -Wmissing-prototypes -Wwrite-strings -Wimplicit-fallthrough -Wno-missing-field-initializers
FLAGS_release := -O2 -g -fstack-protector-strong
FLAGS_asan := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
FLAGS_tsan := -O1 -g -fsanitize=thread
FLAGS_fuzz := -O1 -g -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all
FLAGS_analyze := -O0 -fanalyzer

# Stored sizes come from floating-point arithmetic, which must round alike on every processor.
LANGUAGE := -std=c11 -ffp-contract=off -D_GNU_SOURCE -DTAMIS_VERSION='"$(VERSION)"' -I.
ALL_CFLAGS = $(LANGUAGE) $(WARNINGS) $(if $(WERROR),-Werror) $(FLAGS_$(VARIANT)) -pthread \
	$(CPPFLAGS) $(CFLAGS)
LINK = $(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $(filter %.o %.a,$^) -Wl,--as-needed
# Debian's shared libarchive needs libxml2 and ICU, over 35 MB, for a format that Tamis does not
# read. The static one brings only what is called. Where there is none, say ARCHIVE_LIBS=-larchive.
ARCHIVE_LIBS ?= -l:libarchive.a -llzma -lzstd -lbz2 -llz4
LIBS := $(ARCHIVE_LIBS) -lnettle -llua5.4 -lyajl -luv -lhiredis -lssl -lcrypto -lz -lcsv -lhttp_parser -lm

sources = $(sort $(shell find $(1) -name '*.c' -not -path '*/node_modules/*' 2>/dev/null))
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))
programs = $(patsubst $(1)/%.c,$(BUILD)/$(notdir $(1))/%,$(wildcard $(1)/*.c))

CORE_SOURCES := $(call sources,lib proto)
SERVER_SOURCES := $(filter-out server/main.c,$(call sources,server))
PRODUCT_SOURCES := $(call sources,lib proto server loadtest)
ALL_SOURCES := $(PRODUCT_SOURCES) $(call sources,tests)
ALL_HEADERS := $(shell find lib proto server loadtest tests -name '*.h' \
	-not -path '*/node_modules/*' 2>/dev/null)

CORE := $(BUILD)/core.a
SERVER := $(BUILD)/server.a
SUPPORT := $(BUILD)/support.a
RACES := $(call programs,tests/race)
FUZZERS := $(call programs,tests/fuzz)
MICROS := $(call programs,loadtest/micro)
SHIMS := $(addsuffix .so,$(call programs,tests/shims))

.PHONY: all run test test-core test-server test-races test-programs lint format check-format tidy \
	analyze fuzz fuzzers clean help

all: $(BUILD)/tamis $(BUILD)/tamis-bench ## Build the server and the load tester

run: ## Install what is missing, build, and start the server (ARGS="--port 7000")
	$(call packages,$(BUILD_PACKAGES) redis-tools)
	@$(MAKE) -j$(JOBS) $(BUILD)/tamis
	exec $(BUILD)/tamis serve $(ARGS)

# Building

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(CC) $(ALL_CFLAGS) -MMD -MP -c -o $@ $<

$(CORE): $(call objects,$(CORE_SOURCES))
$(SERVER): $(call objects,$(SERVER_SOURCES))
$(SUPPORT): $(call objects,$(call sources,tests/support))
$(CORE) $(SERVER) $(SUPPORT):
	@mkdir -p $(@D) && rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/tamis: $(call objects,server/main.c) $(SERVER) $(CORE)
	@$(LINK) $(LIBS)

$(BUILD)/tamis-bench: $(call objects,$(wildcard loadtest/*.c)) $(SERVER) $(CORE)
	@$(LINK) $(LIBS)

$(BUILD)/micro/%: $(BUILD)/obj/loadtest/micro/%.o $(CORE)
	@mkdir -p $(@D) && $(LINK) -lm

# Testing

# Left to their defaults, the sanitizers let leaks and undefined behaviour pass.
export ASAN_OPTIONS := abort_on_error=1:allocator_may_return_null=1:verify_asan_link_order=0
export UBSAN_OPTIONS := halt_on_error=1:print_stacktrace=1
export TSAN_OPTIONS := halt_on_error=1:allocator_may_return_null=1

test: ## Install what is missing, build, and run the tests (ONLY='suite/*')
	$(call packages,$(TEST_PACKAGES))
	@$(MAKE) -j$(JOBS) test-programs
	@$(MAKE) test-core test-server test-races

test-programs: all $(BUILD)/core-tests $(BUILD)/server-tests $(RACES) $(SHIMS)

# Twice the cores, since many tests spend their time waiting for a server.
CRITERION_FLAGS = --jobs $$((2 * $(JOBS))) $(if $(TEST_SOAK),,--timeout 240) $(if $(ONLY),--filter '$(ONLY)')

test-core: $(BUILD)/core-tests
	$< $(CRITERION_FLAGS)

# SERVER_BUILD names the build whose programs the tests start.
test-server: $(BUILD)/server-tests $(BUILD)/tamis $(SHIMS)
	TEST_BUILD=$(or $(SERVER_BUILD),$(BUILD)) $< $(CRITERION_FLAGS)

test-races: $(RACES)
	@set -e; for race in $^; do $$race; echo "$$race: passed"; done

$(BUILD)/core-tests: $(call objects,$(call sources,tests/lib tests/proto)) $(SUPPORT) $(CORE)
	@$(LINK) -lcriterion -lm

$(BUILD)/server-tests: $(call objects,$(call sources,tests/server)) $(SUPPORT) $(SERVER) $(CORE)
	@$(LINK) -lcriterion $(LIBS)

$(BUILD)/race/%: $(BUILD)/obj/tests/race/%.o $(SERVER) $(CORE)
	@mkdir -p $(@D) && $(LINK) $(LIBS)

# Preloaded into a server to make its allocations, its disk or its clock misbehave.
$(BUILD)/shims/%.so: tests/shims/%.c
	@mkdir -p $(@D) && $(CC) $(LANGUAGE) $(WARNINGS) -O2 -g -shared -fPIC -o $@ $< -ldl

$(BUILD)/fuzz/%: $(BUILD)/obj/tests/fuzz/%.o $(SERVER) $(CORE)
	@mkdir -p $(@D) && $(LINK) -fsanitize=fuzzer $(LIBS)

FUZZ_SECONDS ?= 60
fuzz: ## Run each libFuzzer target for FUZZ_SECONDS
	$(call packages,$(FUZZ_PACKAGES))
	@$(MAKE) -j$(JOBS) VARIANT=fuzz CC=clang fuzzers

fuzzers: $(FUZZERS:=.run)

$(BUILD)/fuzz/%.run: $(BUILD)/fuzz/%
	@mkdir -p $<.corpus
	@$< -max_total_time=$(FUZZ_SECONDS) -malloc_limit_mb=256 -artifact_prefix=$<. $<.corpus \
		$(wildcard tests/data/$*) >$<.log 2>&1 || { tail -40 $<.log; exit 1; }
	@echo "fuzz $*: $$(tail -1 $<.log)"

# Checking

lint: ## Check formatting and includes, and run clang-tidy and the compiler's analyser
	$(call packages,$(LINT_PACKAGES))
	@.ci/check-includes lib proto server
	@$(MAKE) -j$(JOBS) check-format tidy
	@$(MAKE) -j$(JOBS) VARIANT=analyze WERROR=1 analyze

format: ## Format all code
	@clang-format -i $(ALL_SOURCES) $(ALL_HEADERS)

check-format:
	@clang-format --dry-run -Werror $(ALL_SOURCES) $(ALL_HEADERS)

tidy: $(ALL_SOURCES:%.c=$(BUILD)/tidy/%.ok)

$(BUILD)/tidy/%.ok: %.c .clang-tidy
	@mkdir -p $(@D)
	@$(CC) $(LANGUAGE) -MM -MP -MT $@ -MF $(@:.ok=.d) $<
	@clang-tidy --quiet $< -- $(LANGUAGE) >$@.log 2>&1 || { cat $@.log; exit 1; }
	@touch $@

analyze: $(call objects,$(PRODUCT_SOURCES))

clean: ## Remove everything built
	rm -rf build

help: ## List these targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' $(filter-out %.d,$(MAKEFILE_LIST)) | expand -t 16

# Targets that belong with the files they use.
include $(wildcard conf/*.mk loadtest/*.mk tests/*.mk)

-include $(ALL_SOURCES:%.c=$(BUILD)/obj/%.d) $(ALL_SOURCES:%.c=$(BUILD)/tidy/%.d)
