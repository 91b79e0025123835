# The public library, installation, and the packages.
.PHONY: deps lib install uninstall deb dist image

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
DATADIR ?= $(PREFIX)/share
OBJCOPY ?= objcopy
LDCONFIG ?= /sbin/ldconfig

COMPLETION := bash-completion/completions/tamis
SONAME := libtamis.so.1
SHARED_LIBRARY := libtamis.so.$(VERSION)
LIBRARY_OBJECTS := $(patsubst %.c,$(BUILD)/pic/%.o,$(call sources,lib))

deps: ## Install the packages that building needs
	$(call packages,$(BUILD_PACKAGES))

# $(call require,FOLDERS,LIBS) stops the build, and says what to do, unless the compiler finds every
# header that the folders include and all of the libraries. A processor's own headers are left out.
define require
@mkdir -p $(@D)
@{ grep -rh '^#include <' $(1) | grep -v 'intrin\.h' | sort -u; echo 'int main(void) {}'; } >$@.c
@$(CC) $(ALL_CFLAGS) -w $(LDFLAGS) -o $@ $@.c $(2) 2>$@.log || { \
	echo "Tamis needs something that is not installed:"; \
	grep -m 1 -e error -e 'cannot find' -e 'not found' $@.log | sed 's/.*error: //; s/^/    /'; \
	echo "On Debian or Ubuntu, run \`make deps\`. Elsewhere, install the equivalents of:"; \
	echo $(BUILD_PACKAGES) | fold -s -w 76 | sed 's/^/    /'; exit 1; } >&2
endef

# The filters need far less than the server does, and can be built without it.
$(call objects,$(CORE_SOURCES)) $(LIBRARY_OBJECTS): | $(BUILD)/found/core
$(call objects,$(filter-out $(CORE_SOURCES),$(PRODUCT_SOURCES))): | $(BUILD)/found/server

$(BUILD)/found/core: Makefile
	$(call require,lib proto)

$(BUILD)/found/server: Makefile | $(BUILD)/found/core
	$(call require,server,$(LIBS))

lib: $(BUILD)/libtamis.a $(BUILD)/$(SHARED_LIBRARY) ## Build libtamis, static and shared

$(BUILD)/pic/%.o: %.c
	@mkdir -p $(@D)
	@echo "CC $< (library)"
	@$(CC) $(ALL_CFLAGS) -fPIC -fno-semantic-interposition -fno-lto -MMD -MP -c -o $@ $<

# Both libraries are this one object, in which only tamis_* is global: even a static link cannot
# clash with the program's own names.
$(BUILD)/libtamis.o: $(LIBRARY_OBJECTS)
	@$(CC) -r -nostdlib -o $@ $^
	@$(OBJCOPY) --wildcard --keep-global-symbol='tamis_*' $@

$(BUILD)/libtamis.a: $(BUILD)/libtamis.o
	@rm -f $@ && $(AR) qcs $@ $<

$(BUILD)/$(SHARED_LIBRARY): $(BUILD)/libtamis.o
	@$(LINK) -shared -Wl,-soname,$(SONAME),--no-undefined -lm

# The loader's cache is root's, and a staged tree is not in it.
refresh_loader = @if [ -z '$(DESTDIR)' ] && [ "$$(id -u)" = 0 ]; then $(LDCONFIG); fi

install: deps ## Install the programs, library and manual (PREFIX=/usr/local, DESTDIR=)
	@$(MAKE) -j$(JOBS) all lib
	@sed 's|@VERSION@|$(VERSION)|; s|@LIBDIR@|$(LIBDIR)|; s|@INCLUDEDIR@|$(INCLUDEDIR)|' \
		lib/tamis.pc.in >$(BUILD)/tamis.pc
	@sed 's|=/usr/bin/tamis |=$(BINDIR)/tamis |' conf/tamis.service >$(BUILD)/tamis.service
	install -D -t '$(DESTDIR)$(BINDIR)' $(BUILD)/tamis $(BUILD)/tamis-bench
	install -D -m 644 -t '$(DESTDIR)$(LIBDIR)' $(BUILD)/libtamis.a $(BUILD)/$(SHARED_LIBRARY)
	ln -sf $(SHARED_LIBRARY) '$(DESTDIR)$(LIBDIR)/$(SONAME)'
	ln -sf $(SONAME) '$(DESTDIR)$(LIBDIR)/libtamis.so'
	install -D -m 644 -t '$(DESTDIR)$(LIBDIR)/pkgconfig' $(BUILD)/tamis.pc
	install -D -m 644 -t '$(DESTDIR)$(INCLUDEDIR)' lib/tamis.h
	install -D -m 644 -t '$(DESTDIR)$(DATADIR)/man/man1' docs/tamis.1
	install -D -m 644 conf/tamis.bash '$(DESTDIR)$(DATADIR)/$(COMPLETION)'
	install -D -m 644 -t '$(DESTDIR)$(DATADIR)/tamis' conf/tamis.conf $(BUILD)/tamis.service
	$(refresh_loader)

uninstall: ## Remove what `make install` put in place
	rm -f '$(DESTDIR)$(BINDIR)/tamis' '$(DESTDIR)$(BINDIR)/tamis-bench' \
		$(foreach file,libtamis.a libtamis.so $(SONAME) $(SHARED_LIBRARY) pkgconfig/tamis.pc, \
			'$(DESTDIR)$(LIBDIR)/$(file)') \
		'$(DESTDIR)$(INCLUDEDIR)/tamis.h' \
		$(foreach file,man/man1/tamis.1 $(COMPLETION) tamis/tamis.conf tamis/tamis.service, \
			'$(DESTDIR)$(DATADIR)/$(file)')
	$(refresh_loader)

debian_flags = $(1)="$$(DEB_BUILD_MAINT_OPTIONS=hardening=+all dpkg-buildflags --get $(1))"

# The package's objects have flags of their own, and so a directory of their own.
deb: ## Build a Debian package, under build/
	$(call packages,dpkg-dev)
	@conf/debian/maintainer >/dev/null
	@rm -rf $(BUILD)/deb
	@$(MAKE) install BUILD=$(BUILD)/hardened DESTDIR=$(BUILD)/deb/debian/tamis PREFIX=/usr \
		$(foreach flags,CPPFLAGS CFLAGS LDFLAGS,$(call debian_flags,$(flags))) \
		LIBDIR=/usr/lib/$$(dpkg-architecture -qDEB_HOST_MULTIARCH)
	@conf/debian/assemble $(BUILD)/deb $(VERSION) $(BUILD)

dist: ## Make a source tarball of the last commit, under build/
	@mkdir -p $(BUILD)
	git archive --prefix=tamis-$(VERSION)/ -o $(BUILD)/tamis-$(VERSION).tar.gz HEAD

# A docker command with no engine behind it does not count.
IMAGE_BUILDER ?= $(if $(shell docker info >/dev/null 2>&1 && echo yes),docker build,buildah bud --format docker)

image: ## Build the container image "tamis", with docker or else buildah (ARGS=...)
	$(IMAGE_BUILDER) -t tamis $(ARGS) .

-include $(LIBRARY_OBJECTS:.o=.d)
