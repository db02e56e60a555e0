# SPDX-License-Identifier: MIT
PREFIX      ?= /usr/local
BINDIR      ?= $(PREFIX)/bin
MANDIR      ?= $(PREFIX)/share/man
BASHCOMPDIR ?= $(PREFIX)/share/bash-completion/completions
UDEVDIR     ?= $(PREFIX)/lib/udev/rules.d
UNITDIR     ?= $(PREFIX)/lib/systemd/system
MODLOADDIR  ?= $(PREFIX)/lib/modules-load.d
LIBEXECDIR  ?= $(PREFIX)/libexec

VERSION := 0.2.0

ifeq ($(origin CC),default)
CC := musl-gcc
endif
CFLAGS ?= -g -fno-asynchronous-unwind-tables
HOSTCC ?= gcc
STRIP  ?= strip

# musl-gcc looks only in musl's folders. The kernel's headers and liburing come after those.
SYS_INCLUDES ?= -idirafter /usr/include -idirafter /usr/include/$(shell $(HOSTCC) -print-multiarch)
LIBURING     ?= $(shell $(HOSTCC) -print-file-name=liburing.a)

NEEDED   := -std=gnu11 -D_GNU_SOURCE -DVERSION='"$(VERSION)"' -pthread -Wall -Wextra -iquote .
SANITIZE := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all
COMPILE   = $(CC) $(NEEDED) $(SYS_INCLUDES) -ffile-prefix-map='$(CURDIR)'=. $(OPTIMIZE) \
	    $(CPPFLAGS) $(CFLAGS)
STATIC    = $(LDFLAGS) -static -Wl,--gc-sections

BUILD   := build
SOURCES := $(sort $(wildcard *.c))
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o)
TOOLS   := build/model build/power-model build/rawctl build/overlap build/wire build/pace-replay \
	   build/fuzz-seeded build/rewrite-race build/map-file
UNITS   := build/unit-kernel build/unit-budget build/unit-log
FUZZED  := $(filter-out build/asan/ublk.o,$(SOURCES:%.c=build/asan/%.o))

# What a request passes through is built for speed, and the rest for size. An -O in CFLAGS wins.
HOT      := queue chain backing pace pool store filemap overlay undo extents ranges rule sheet \
	    crash trace tgt_% flt_%
OPTIMIZE := -O2
$(filter-out $(addprefix $(BUILD)/,$(HOT:=.o)),$(OBJECTS)): OPTIMIZE := -Os

ifneq ($(V),1)
say = @$(if $(findstring s,$(firstword -$(MAKEFLAGS))),,printf '  %-7s %s\n' $(1) $(2);)
endif

all: ublk

# The copy in build/ keeps its symbols, for debuggers and profilers.
ublk $(BUILD)/stripped: $(BUILD)/ublk
	$(call say,STRIP,$@) $(STRIP) -o $@ $<

$(BUILD)/ublk: $(OBJECTS)
	$(call say,LD,$@) $(CC) $(CFLAGS) $(STATIC) -o $@ $^ $(LIBURING)

$(BUILD)/%.o: %.c Makefile | $(BUILD)
	$(call say,CC,$@) $(COMPILE) -ffunction-sections -fdata-sections -MMD -c -o $@ $<

$(BUILD):
	@mkdir -p $@

-include $(OBJECTS:.o=.d)

clean:
	rm -rf ublk build dist

# Installing

INSTALLED := $(BINDIR)/ublk $(MANDIR)/man8/ublk.8 $(BASHCOMPDIR)/ublk $(UDEVDIR)/90-ublk.rules \
	     $(UDEVDIR)/59-ublk-links.rules $(MODLOADDIR)/ublk.conf $(UNITDIR)/ublk@.service \
	     $(LIBEXECDIR)/ublk-service $(UNITDIR)/ublk-sleep.service \
	     $(UNITDIR)/sleep.target.wants/ublk-sleep.service
install_text = sed 's|/usr/local/bin|$(BINDIR)|g; s|/usr/local/libexec|$(LIBEXECDIR)|g' $(1) | \
	       install -Dm$(or $(3),644) /dev/stdin '$(DESTDIR)$(2)'

install: ublk
	install -Dm755 ublk '$(DESTDIR)$(BINDIR)/ublk'
	install -Dm644 ublk.8 '$(DESTDIR)$(MANDIR)/man8/ublk.8'
	install -Dm644 contrib/ublk.bash '$(DESTDIR)$(BASHCOMPDIR)/ublk'
	$(call install_text,contrib/90-ublk.rules,$(UDEVDIR)/90-ublk.rules)
	install -Dm644 contrib/59-ublk-links.rules '$(DESTDIR)$(UDEVDIR)/59-ublk-links.rules'
	install -Dm644 contrib/modules-load.conf '$(DESTDIR)$(MODLOADDIR)/ublk.conf'
	$(call install_text,contrib/ublk@.service,$(UNITDIR)/ublk@.service)
	$(call install_text,contrib/ublk-service,$(LIBEXECDIR)/ublk-service,755)
	$(call install_text,contrib/ublk-sleep.service,$(UNITDIR)/ublk-sleep.service)
	install -d '$(DESTDIR)$(UNITDIR)/sleep.target.wants'
	ln -sf ../ublk-sleep.service '$(DESTDIR)$(UNITDIR)/sleep.target.wants/'

uninstall:
	rm -f $(foreach file,$(INSTALLED),'$(DESTDIR)$(file)')

# Other architectures

NATIVE  := $(shell uname -m)
FOREIGN := $(filter-out $(NATIVE),x86_64 aarch64)
export UBLK_TEST_CACHE ?= $(CURDIR)/.cache

# $(call cross,ARCH,FILES) makes those files in build/ARCH.
cross = root=$$(test/sysroot $(1) build) && $(MAKE) -s -j$$(nproc) BUILD=build/$(1) \
	CC="'$$root/cc'" SYS_INCLUDES= LIBURING="'$$root/usr/lib/$(1)-linux-gnu/liburing.a'" \
	STRIP=$(1)-linux-gnu-strip $(addprefix build/$(1)/,$(2))

$(FOREIGN:%=cross-%): cross-%:
	@$(call cross,$*,stripped)

# All of it comes from the last commit, whatever the work tree holds.
RELEASE := ublk-$(VERSION)
dist:
	@test/need build cross
	rm -rf dist && mkdir dist
	git archive --prefix=$(RELEASE)/ -o dist/$(RELEASE).tar.gz HEAD
	tar -C dist -xf dist/$(RELEASE).tar.gz
	$(MAKE) -C dist/$(RELEASE) -s -j$$(nproc) ublk
	$(MAKE) -C dist/$(RELEASE) -s $(FOREIGN:%=cross-%)
	mv dist/$(RELEASE)/ublk dist/ublk-$(NATIVE)
	$(foreach arch,$(FOREIGN),mv dist/$(RELEASE)/build/$(arch)/stripped dist/ublk-$(arch) &&) \
		rm -r dist/$(RELEASE)
	cd dist && sha256sum ublk-* >SHA256SUMS

# Testing. docs/testing.md explains the variables.

export KERNELS TESTS REDUCED QUICK OUT

build/asan/%.o: %.c $(wildcard *.h) Makefile
	@mkdir -p build/asan
	$(call say,CC,$@) $(HOSTCC) $(NEEDED) $(SANITIZE) -c -o $@ $<

build/asan/ublk: $(SOURCES:%.c=build/asan/%.o)
	$(call say,LD,$@) $(HOSTCC) $(SANITIZE) -static-libasan -static-libubsan -o $@ $^ $(LIBURING)

build/fuzz-seeded: test/tools/fuzz.c $(FUZZED)
	$(call say,CC,$@) $(HOSTCC) $(NEEDED) $(SANITIZE) -DSEEDED -o $@ $^ $(LIBURING)

build/fuzz: test/tools/fuzz.c $(filter-out ublk.c,$(SOURCES)) $(wildcard *.h) | build
	$(call say,CC,$@) clang $(NEEDED) $(SANITIZE) -fsanitize=fuzzer -o $@ $(filter %.c,$^) $(LIBURING)

# Each of these links a few files of the product, and stands in for what they read from the kernel.
build/unit-kernel: kernel.c
build/unit-kernel: UNIT_FLAGS := $(SANITIZE) -Wl,--wrap=uname
build/unit-budget: budget.c util.c parse.c sysfs.c
build/unit-budget: UNIT_FLAGS := $(SANITIZE) -Wl,--wrap=read_text
build/unit-log: UNIT_FLAGS := -O1 -g -fsanitize=thread
$(UNITS): build/%: test/tools/%.c log.c text.c $(wildcard *.h) | build
	$(call say,CC,$@) $(HOSTCC) $(NEEDED) $(UNIT_FLAGS) -o $@ $(filter %.c,$^)

build/smb-server: test/sysroot | build
	@if [ -e /etc/debian_version ]; then root=$$(test/sysroot $(NATIVE) smb) && ln -sfn "$$root" $@; fi

$(BUILD)/pace-replay: pace.c
$(BUILD)/%: test/tools/%.c test/tools/tool.h $(wildcard *.h) | $(BUILD)
	$(call say,CC,$@) $(COMPILE) $(STATIC) -o $@ $< $(LIBURING)

# The last and the first release, for test/guest/upgrade*.sh. Without their commits, those skip.
RELEASED := 115c09b4411ab24fef8d79eef4be34d2d56a42e7
OLDEST   := b87f6944cc575e4bf412481fda56918fe4ff8925
RELEASES := build/released/ublk build/oldest/ublk
build/released/ublk: COMMIT := $(RELEASED)
build/oldest/ublk: COMMIT := $(OLDEST)
$(RELEASES): Makefile | build
	@if git cat-file -e $(COMMIT) 2>/dev/null; then \
		rm -rf $(@D) && mkdir $(@D) && git archive $(COMMIT) | tar -C $(@D) -x && \
		$(MAKE) -C $(@D) ublk; \
	fi

# Packages first, and only then a make that can find them.
prepare = @test/need build $(1) && $(MAKE) -s -j$$(nproc) $(2)

demo:
	$(call prepare,,ublk)
	@test/demo

shell:
	$(call prepare,guest,ublk)
	@test/vm -k $(lastword 7.3 $(KERNELS))

test:
	$(call prepare,guest test cross,ublk build/asan/ublk $(RELEASES) $(TOOLS) $(UNITS) build/smb-server)
	@test/run

ARM64_TESTS := main-job model fio-verify recovery-modes recover-under-a-mount power \
	       power-model server-is-resident
test-arm64:
	@test/need build cross guest arm64
	@$(call cross,aarch64,ublk $(notdir $(filter-out %/fuzz-seeded,$(TOOLS))))
	@KERNELS='$(or $(KERNELS),6.12-arm64)' TESTS='$(or $(TESTS),$(ARM64_TESTS))' test/run

stress:
	$(call prepare,guest test,ublk $(TOOLS))
	@test/run --stress

FUZZ_SECONDS ?= 600
fuzz:
	$(call prepare,fuzz,build/fuzz)
	@mkdir -p build/corpus
	build/fuzz -max_total_time=$(FUZZ_SECONDS) -close_fd_mask=2 -artifact_prefix=build/ \
		build/corpus test/data

bench:
	$(call prepare,guest,ublk)
	@test/bench/run $(ARGS)

LINT_C  = $(wildcard *.c test/tools/*.c)
LINT_SH = $(shell grep -rlE '^\#!/bin/(bash|busybox)|^\# shellcheck shell' .ci contrib test)
lint:
	@test/need build lint
	clang-format --dry-run -Werror $(LINT_C) $(wildcard *.h test/tools/*.h)
	for file in $(LINT_C); do $(COMPILE) -Werror -DSEEDED -c -o /dev/null $$file || exit; done
	printf '%s\n' $(LINT_C) | xargs -P$$(nproc) -I{} clang-tidy --quiet {} -- $(NEEDED) -DSEEDED
	$(MAKE) -s -j$$(nproc) $(OBJECTS) && test/floors $(OBJECTS)
	shellcheck -x $(LINT_SH)
	test/tools/lint_assertions.py test/*lib.sh test/*/*.sh README.md docs/*.md ublk.8
	flake8 --max-line-length 100 test/bench test/tools
	mypy --strict test/bench/[!t]*.py test/tools/lint_assertions.py

.PHONY: all clean install uninstall dist demo shell test test-arm64 stress fuzz bench lint \
	$(FOREIGN:%=cross-%)
.DELETE_ON_ERROR:
