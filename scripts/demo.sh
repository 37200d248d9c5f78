#!/bin/sh
# Runs init, build, run, diff and apply on a scratch repository.
set -eu
. scripts/setup.sh
PATH=$PWD/bin:$PATH:/usr/sbin

command -v git >/dev/null || need_packages git
target=
for pair in crun:crun runc:runc runsc:gvisor; do
	if command -v "${pair%:*}" >/dev/null; then target=${pair#*:}; fi
done
if [ -z "$target" ]; then
	echo "No sandbox runtime is installed, so the demo installs runc."
	need_packages runc
	target=runc
fi

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export AGENTSPEC_HOME="$scratch/state" AGENTSPEC_PAGER=cat
mkdir "$scratch/repo"
cd "$scratch/repo"
git init -q
printf 'package main\n\nfunc main() { println("foo") }\n' >main.go
echo .env >.gitignore
echo TOKEN=not-for-the-agent >.env

step() {
	printf '\n$ %s\n' "$1"
	eval "$1"
}
step 'agentspec init --agent none'
step "agentspec build --target $target"
step "agentspec run -- sh -c 'id; ls -A; sed -i s/foo/bar/ *.go' </dev/null"
step 'agentspec diff'
step 'agentspec apply'
step 'grep bar main.go'
printf '\nTo use it on a repository of your own:  make install\n'
