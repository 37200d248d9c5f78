#!/usr/bin/env bash
# Installs what agentspec is compared with, and prints the table of docs/performance.md. It takes root, for the engines.
set -euo pipefail
. scripts/setup.sh
export CGO_ENABLED=0

need_packages git busybox-static procps runc crun podman curl bubblewrap socat ripgrep qemu-system-x86 iproute2 libdevmapper1.02.1 postgresql gosu
command -v npm >/dev/null || need_packages npm
[ -d "$tools/srt" ] || npm install --silent --prefix "$tools/srt" @anthropic-ai/sandbox-runtime
PATH=$PATH:/usr/sbin:$tools/srt/node_modules/.bin:$(need_go_tool "cuelang.org/go/cmd/cue@$(go list -m -f '{{.Version}}' cuelang.org/go)")
PATH=$PATH:$(need_go_tool "github.com/google/go-containerregistry/cmd/crane@$(go list -m -f '{{.Version}}' github.com/google/go-containerregistry)")
engines=$(mktemp -d)
trap 'scripts/engines.sh stop "$engines"; rm -rf "$engines"' EXIT
trap 'exit 130' INT TERM
lay_out_engines "$engines"
lay_out_runtimes "$engines"
scripts/clients.sh "$engines/clients"
export AGENTSPEC_TEST_CLIENTS=$engines/clients
baseline=7d6c999 # the first release
if [ ! -d "$tools/$baseline/bin" ] && git cat-file -e $baseline 2>/dev/null; then
	mkdir -p "$tools/$baseline"
	git archive $baseline | tar -x -C "$tools/$baseline"
	go build -C "$tools/$baseline" -o bin/ ./cmd/...
fi
[ ! -d "$tools/$baseline/bin" ] || export AGENTSPEC_TEST_BASELINE=$tools/$baseline/bin
scripts/engines.sh start "$engines"

printf '| Work | Measured | Result | Target | |\n|---|---|---|---|---|\n'
AGENTSPEC_TEST_BIN=$PWD/bin AGENTSPEC_TEST_ENGINES=$engines AGENTSPEC_TEST_STRICT=1 \
	go test ./test/bench -run '^$' -bench . -benchtime 1x -timeout 2h "$@" | sed -u -e 's/^Benchmark[^|]*//' -e '/^\(goos\|goarch\|pkg\|cpu\|PASS\|ok\|$\)/d' -e '/ns\/op/d'
