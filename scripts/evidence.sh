#!/bin/sh
# Writes to DIR what doctor and verify say of a target on this machine, with each of two agents. It fails if a promise is broken or not tried.
# Usage: evidence.sh DIR TARGET IMAGE [AGENT...]
set -eu
mkdir -p "$1"
out=$(cd "$1" && pwd) target=$2 image=$3
shift 3
[ $# != 0 ] || set -- claude codex
repo=$(mktemp -d)
trap 'rm -rf "$repo"' EXIT
cd "$repo"
git init -q
agentspec doctor --report | tee "$out/doctor.md"
status=0
for agent; do
	printf 'image: "%s"\nagent: "%s"\n' "$image" "$agent" >agent.cue
	agentspec trust
	agentspec verify --target "$target" >"$out/verify-$agent.txt" 2>&1 || status=1
	cat "$out/verify-$agent.txt"
	! grep -q 'not tried' "$out/verify-$agent.txt" || status=1
done
exit $status
