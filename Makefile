# Root installs for everyone, and any other user for themselves.
PREFIX ?= $(if $(filter 0,$(shell id -u)),/usr/local,$(HOME)/.local)

.PHONY: build install demo test bench lint

build:
	CGO_ENABLED=0 go build -trimpath -o bin/ ./cmd/...
ifeq ($(shell go env GOOS),darwin)
	for arch in arm64 amd64; do CGO_ENABLED=0 GOOS=linux GOARCH=$$arch go build -trimpath -o bin/agentspec-guest-linux-$$arch ./cmd/agentspec-guest || exit; done
endif

install: build
	install -d "$(DESTDIR)$(PREFIX)/bin"
	install -m 755 bin/agentspec bin/agentspec-guest* "$(DESTDIR)$(PREFIX)/bin"

demo: build
	@scripts/demo.sh

# Flags for go test go in TESTFLAGS, as in  make test TESTFLAGS='-run Conformance/runc'
test: build
	@scripts/test.sh $(TESTFLAGS)

# BENCHFLAGS=-short leaves out the half a million files.
bench: build
	@scripts/bench.sh $(BENCHFLAGS)

lint:
	@scripts/lint.sh
