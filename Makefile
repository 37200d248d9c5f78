# Root installs for everyone, and any other user for themselves.
PREFIX ?= $(if $(filter 0,$(shell id -u)),/usr/local,$(HOME)/.local)

.PHONY: build install demo test lint

build:
	CGO_ENABLED=0 go build -trimpath -o bin/ ./cmd/...

install: build
	install -d "$(DESTDIR)$(PREFIX)/bin"
	install -m 755 bin/agentspec bin/agentspec-guest "$(DESTDIR)$(PREFIX)/bin"

demo: build
	@scripts/demo.sh

# Flags for go test go in TESTFLAGS, as in  make test TESTFLAGS='-run Conformance/runc'
test: build
	@scripts/test.sh $(TESTFLAGS)

lint:
	@scripts/lint.sh
