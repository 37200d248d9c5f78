#!/bin/sh
# Runs go vet and golangci-lint on all code, tests included, and actionlint on the workflows. It also holds .agentspec/ to agent.cue,
# and the public Go packages to what was released.
set -eu
. scripts/setup.sh
# Go's tools take a fifth less time if they collect garbage only near a limit.
export CGO_ENABLED=0 GOGC=off GOMEMLIMIT=2GiB

# Its cache names files by their full paths, so one that two checkouts shared would report the other's files.
GOLANGCI_LINT_CACHE=$tools/lint-cache/$(pwd | cksum | cut -d' ' -f1)
export GOLANGCI_LINT_CACHE

lint=$(need_program golangci-lint 2.12.2 github.com/golangci/golangci-lint/v2/cmd/golangci-lint)
actionlint=$(need_program actionlint 1.7.12 github.com/rhysd/actionlint/cmd/actionlint)

bin/agentspec build --check
go test -count=1 -vet=off ./test/api
go vet ./...
"$lint" run ./...
"$actionlint" .github/workflows/*.yml docs/review-workflow.yml
# Given the action by its path, actionlint also checks action.yml, and the example's inputs against it.
sed 's|your-org/agentspec@main|./|' docs/review-workflow.yml | "$actionlint" -stdin-filename docs/review-workflow.yml -

# Nothing of these builds is run, and without optimization they take half the time. An Intel Mac has no code of its own.
for platform in darwin/arm64 linux/arm64 ${LONG:+darwin/amd64}; do
	export GOOS="${platform%/*}" GOARCH="${platform#*/}"
	go vet -gcflags='all=-N -l -dwarf=false' ./...
	go build -gcflags='all=-N -l -dwarf=false' -ldflags='-s -w' -o /dev/null ./cmd/...
done
