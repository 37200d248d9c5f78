#!/bin/sh
# Runs go vet and golangci-lint on all code, tests included, and actionlint on the workflows.
set -eu
. scripts/setup.sh
export CGO_ENABLED=0

lint=$(need_go_tool github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0)
go vet ./...
for platform in darwin/arm64 darwin/amd64 linux/arm64; do
	GOOS=${platform%/*} GOARCH=${platform#*/} go vet ./...
	GOOS=${platform%/*} GOARCH=${platform#*/} go build -o /dev/null ./cmd/...
done
actionlint=$(need_go_tool github.com/rhysd/actionlint/cmd/actionlint@v1.7.12)/actionlint
"$actionlint" .github/workflows/*.yml docs/review-workflow.yml
# Given the action by its path, actionlint also checks action.yml, and the example's inputs against it.
sed 's|your-org/agentspec@main|./|' docs/review-workflow.yml | "$actionlint" -stdin-filename docs/review-workflow.yml -
"$lint/golangci-lint" run ./...
