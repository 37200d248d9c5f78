#!/bin/sh
# Runs go vet and golangci-lint on all code, tests included.
set -eu
. scripts/setup.sh
export CGO_ENABLED=0

lint=$(need_go_tool github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0)
go vet ./...
"$lint/golangci-lint" run ./...
