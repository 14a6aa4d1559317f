GO ?= go
# conda-forge and the module proxy must both have it.
LINT_VERSION := 2.12.2
LINT := $(CURDIR)/bin/tools/golangci-lint-$(LINT_VERSION)/bin/golangci-lint
NFPM_VERSION := 2.48.0
NFPM := $(CURDIR)/bin/tools/nfpm-$(NFPM_VERSION)/bin/nfpm
TSC := test/console/node_modules/.bin/tsc
FUZZTIME ?= 30s

# Weft has no cgo. Saying so everywhere lets builds, tests and lint share compiled packages.
PURE := CGO_ENABLED=0
# Compilers and linters finish sooner if they collect less often.
ROOMY := GOGC=400 GOMEMLIMIT=3GiB
BUILD := $(PURE) $(ROOMY) $(GO) build

# Checks spend much of their time compiling. They do without debug information, and inline only
# in Weft and the libraries on its hot paths. Of the patterns that match a package, the last counts.
INLINED := std github.com/weft/weft/... modernc.org/... golang.org/x/sys/... github.com/klauspost/... github.com/panjf2000/... github.com/cespare/...
QUICK := $(shell $(GO) env GOFLAGS) '-gcflags=all=-dwarf=false -l' $(INLINED:%=-gcflags=%=-dwarf=false)
# In the environment, so that the programs which tests build share compiled packages with them.
CHECKING := $(ROOMY) GOFLAGS="$(QUICK)"

# The race detector needs a C compiler; without one the tests run without it.
RACE ?= $(if $(filter 1,$(shell $(GO) env CGO_ENABLED)),-race)
# internal/systemtest/build.go says why some packages are spared it.
RACED := $(if $(RACE),$(RACE) $(foreach pattern,$(shell cat internal/systemtest/unchecked.txt),'-gcflags=$(pattern)=-race=false -d=checkptr=0'))
# Most tests wait for other processes, so more packages than cores can run at once.
TESTING := -p 4 -vet=off -exec 'env -u GOGC -u GOMEMLIMIT GORACE=atexit_sleep_ms=0'
TEST := WEFT_TEST_PROGRAMS=$(CURDIR)/bin/test $(CHECKING) $(GO) test

.PHONY: build binaries run generate tools compile test test-root test-console test-bench no-test-programs check cross lint fuzz bench soak faults clean
.PHONY: docs/cli.md dist install-test

build: binaries
	$(BUILD) -C bench -o ../bin/ ./weft-bench-app
	$(BUILD) -C bench -ldflags='-s -w' -o ../bin/ ./weft-bench-launcher
	$(BUILD) -C bench -o ../bin/weft-bench .

binaries:
	$(BUILD) -o bin/ ./cmd/weft ./examples/shop

run: binaries
	exec bin/weft up bin/shop

generate: docs/cli.md
	tools/ebpf/generate

docs/cli.md:
	$(BUILD) -o bin/ ./cmd/weft
	bin/weft manual >$@

# The version is git's, unless VERSION gives one.
dist: ARCHITECTURES ?= amd64 arm64
dist: $(NFPM)
	rm -rf dist
	$(PURE) $(ROOMY) $(GO) run ./tools/dist -nfpm $(NFPM) -version '$(VERSION)' -arch '$(ARCHITECTURES)'

# As root. It installs what HEAD packs, in namespaces of its own.
install-test: $(NFPM)
	$(PURE) $(GO) test -tags install -count=1 -timeout 30m -v ./test/install -nfpm $(NFPM)

tools: $(LINT) $(TSC)

# Compiles what test and lint both need, so that they can then run side by side.
compile:
	$(CHECKING) $(GO) list $(RACED) -export -test ./... >/dev/null
	$(CHECKING) $(PURE) $(GO) list -export -deps ./cmd/weft >/dev/null
	$(CHECKING) $(PURE) $(GO) list -C bench -export -test ./... >/dev/null
	$(CHECKING) $(GO) list -C test/console $(RACED) -export -test ./... >/dev/null

# A module that fails does not keep the next from being tested.
test:
	@$(MAKE) --no-print-directory -k test-root test-console test-bench

test-root test-console test-bench: no-test-programs

no-test-programs:
	rm -rf bin/test

test-root:
	$(TEST) $(RACED) $(TESTING) ./...

test-console:
	$(TEST) -C test/console $(RACED) $(TESTING) ./...

# Of the harness, only the load generator gets the race detector, which would compile every peer's client again.
test-bench:
	$(PURE) $(TEST) -C bench $(TESTING) ./...
	$(TEST) -C bench $(RACED) $(TESTING) ./internal/load

# Today's weft against an application, and in a cluster with a weft, of earlier releases. It needs git and PostgreSQL.
EARLIER_APP ?= 164eb6d
EARLIER_WEFT ?= 3fa64bd
.PHONY: upgrade-test
upgrade-test:
	set -e; for build in $(EARLIER_APP):test/functions/subject $(EARLIER_WEFT):cmd/weft; do \
		tree=bin/earlier/source; rm -rf $$tree; mkdir -p $$tree; git archive $${build%:*} | tar -xC $$tree; \
		$(BUILD) -C $$tree -buildvcs=false -o $(CURDIR)/bin/earlier/ ./$${build#*:}; rm -r $$tree; \
	done
	WEFT_EARLIER=$(CURDIR)/bin/earlier $(PURE) $(GO) test -vet=off -tags mixed -count 1 -v -run 'Earlier|Cluster' ./test/upgrade

PORTABLE := ./client/... ./protocol/... ./server/app/... ./examples/...

# With flags that test uses too, so that little is compiled again. For other platforms only the types are checked.
check: $(TSC)
	$(CHECKING) $(PURE) $(GO) build ./...
	$(CHECKING) $(PURE) $(GO) vet -tags install,mixed ./...
	$(CHECKING) $(PURE) $(GO) vet -C bench ./...
	$(CHECKING) $(PURE) $(GO) build -o bin/tools/ ./tools/typecheck
	$(ROOMY) $(PURE) GOARCH=arm64 bin/tools/typecheck ./...
	$(ROOMY) $(PURE) GOOS=darwin bin/tools/typecheck $(PORTABLE)
	$(TSC) --project test/console

cross:
	GOARCH=arm64 $(BUILD) ./...
	GOOS=darwin $(BUILD) $(PORTABLE)

# The linter needs every package compiled. With the flags of test, they are already. It vets what check has not.
LINT_RACED := $(ROOMY) GOFLAGS="$(QUICK) $(RACED)" $(LINT)

lint: $(LINT)
	$(LINT_RACED) run --disable govet ./...
	cd test/console && $(LINT_RACED) run ./...
	cd bench && $(CHECKING) $(PURE) $(LINT) run --disable govet ./...

# Installs the target at version $(2), from conda-forge or else from package $(1), which takes a minute to build.
PINNED = command -v micromamba >/dev/null && \
	micromamba create -q -y -p $(@D:%/bin=%) --override-channels -c conda-forge $(@F)=$(2) || \
	GOBIN=$(@D) $(PURE) $(ROOMY) $(GO) install -ldflags=-w $(1)@v$(2)

$(LINT):
	$(call PINNED,github.com/golangci/golangci-lint/v2/cmd/golangci-lint,$(LINT_VERSION))

$(NFPM):
	$(call PINNED,github.com/goreleaser/nfpm/v2/cmd/nfpm,$(NFPM_VERSION))

$(TSC): test/console/package-lock.json
	npm ci --prefix test/console --no-audit --no-fund --silent
	touch $@

fuzz:
	@set -e; for file in $$(grep -rl --include='*_test.go' '^func Fuzz' .); do \
		for name in $$(sed -n 's/^func \(Fuzz[A-Za-z0-9]*\).*/\1/p' $$file); do \
			$(GO) test -C $$(dirname $$file) -run '^$$' -fuzz "^$$name$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 100x; \
		done; \
	done

bench: build
	bin/weft-bench all

# SOAK takes the flags of docs/benchmarking.md.
soak: build
	$(BUILD) -C bench -o ../bin/ ./weft-soak-app
	bin/weft-bench soak $(SOAK)

# As root. FAULTS takes the flags of docs/faults.md.
faults:
	$(PURE) $(GO) run ./tools/faults $(FAULTS)

# Stops instances behind HAProxy by a signal alone, which depends on time, under more load than make test.
.PHONY: haproxy-test
haproxy-test:
	$(PURE) $(GO) test -count=1 -v ./test/haproxy -drain-delay 3s -pause 1ms

clean:
	rm -rf bin dist
