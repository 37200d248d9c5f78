# Root installs for everyone, and any other user for themselves.
PREFIX ?= $(if $(filter 0,$(shell id -u)),/usr/local,$(HOME)/.local)

# Every build has the same settings, so that they share Go's cache.
export CGO_ENABLED = 0
export GOFLAGS += -trimpath

.PHONY: build install demo test unit bench pictures lint dist

build:
	go build -o bin/ ./cmd/...
ifeq ($(shell go env GOOS),darwin)
	for arch in arm64 amd64; do GOOS=linux GOARCH=$$arch go build -o bin/agentspec-guest-linux-$$arch ./cmd/agentspec-guest || exit; done
endif

install: build
	install -d "$(DESTDIR)$(PREFIX)/bin"
	install -m 755 bin/agentspec bin/agentspec-guest* "$(DESTDIR)$(PREFIX)/bin"

demo: build
	@scripts/demo.sh

# Flags for go test go in TESTFLAGS, as in  make test TESTFLAGS='-run Conformance/runc'
# LONG=1 adds the slow tests, and RACE=1 the race detector.
test: build
	@scripts/test.sh $(TESTFLAGS)

# The tests that start no sandbox, and so can run inside one: see agent.cue.
unit:
	AGENTSPEC_TEST_UNIT=1 go test $(TESTFLAGS) $$(go list ./... | grep -v -e /cmd/ -e /test/bench -e /test/branches -e /test/conformance -e /test/containers -e /test/credentials -e /test/faults -e /test/library -e /test/lives -e /test/oneoffs -e /test/packages -e /test/root -e /test/services -e /test/stored -e /test/toolchains)

# BENCHFLAGS=-short leaves out the half a million files.
bench: build
	@scripts/bench.sh $(BENCHFLAGS)

# Draws the README's pictures from the program's real output. It takes gVisor and tmux.
pictures: build
	AGENTSPEC_TEST_BIN=$(CURDIR)/bin go test -count=1 ./test/manual -run Picture -update

lint: build
	@scripts/lint.sh

PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
dist:
	@scripts/dist.sh $(PLATFORMS)
