GO ?= go
LINT_VERSION := v2.15.0
LINT := $(CURDIR)/bin/tools/golangci-lint-$(LINT_VERSION)
FUZZTIME ?= 30s

# The race detector needs a C compiler; without one the tests run without it.
RACE ?= $(if $(filter 1,$(shell $(GO) env CGO_ENABLED)),-race)
# As in internal/systemtest, which says why.
UNCHECKED := $(if $(RACE),$(foreach pattern,modernc.org/sqlite/lib modernc.org/libc github.com/klauspost/compress/...,'-gcflags=$(pattern)=-race=false -d=checkptr=0'))
# Most tests wait for other processes, so more packages than cores can run at once.
TEST := $(GO) test $(RACE) $(UNCHECKED) -p 4 -vet=off

# Weft has no cgo. Saying so everywhere lets builds, vet and lint share compiled packages.
PURE := CGO_ENABLED=0
# Compilers and linters finish sooner if they collect less often.
ROOMY := GOGC=400 GOMEMLIMIT=3GiB
BUILD := $(PURE) $(ROOMY) $(GO) build
# For other platforms, where only the errors matter.
TRY_BUILD := $(BUILD) -gcflags='all=-N -l -dwarf=false'

.PHONY: build binaries run test check lint fuzz bench faults clean

build: binaries
	$(BUILD) -C bench -o ../bin/ ./weft-bench-app
	$(BUILD) -C bench -o ../bin/weft-bench .

binaries:
	$(BUILD) -o bin/ ./cmd/weft ./examples/shop

run: binaries
	exec bin/weft up bin/shop

# Of the harness, only the load generator gets the race detector, which would compile every peer's client again.
test:
	WEFT_TEST_PROGRAMS=$(CURDIR)/bin/test $(TEST) ./...
	$(PURE) $(GO) test -C bench -vet=off ./...
	cd bench && $(TEST) ./internal/load

check:
	$(PURE) $(ROOMY) $(GO) vet ./...
	$(PURE) $(ROOMY) $(GO) vet -C bench ./...
	$(BUILD) ./...
	GOARCH=arm64 $(TRY_BUILD) ./...
	GOOS=darwin $(TRY_BUILD) ./client/... ./protocol/... ./server/app/... ./examples/...

lint: $(LINT)
	$(PURE) $(ROOMY) $(LINT) run ./...
	cd bench && $(PURE) $(ROOMY) $(LINT) run ./...

$(LINT):
	GOBIN=$(@D) $(PURE) $(ROOMY) $(GO) install -ldflags=-w github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)
	mv $(@D)/golangci-lint $@

fuzz:
	@set -e; for file in $$(grep -rl --include='*_test.go' '^func Fuzz' .); do \
		for name in $$(sed -n 's/^func \(Fuzz[A-Za-z0-9]*\).*/\1/p' $$file); do \
			$(GO) test -C $$(dirname $$file) -run '^$$' -fuzz "^$$name$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 100x; \
		done; \
	done

bench: build
	bin/weft-bench all

# As root. FAULTS takes the flags of docs/faults.md.
faults:
	$(PURE) $(GO) run ./tools/faults $(FAULTS)

clean:
	rm -rf bin
