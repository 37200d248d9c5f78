#!/bin/sh
# Fetches the real agents for test/conformance/agents, once, and copies them into DIR:
# Claude Code, and with LONG set the others and MCP's TypeScript SDK. No script of theirs is run.
set -eu
. scripts/setup.sh
out=$1

# need_agent NAME PACKAGE BUILD keeps the metadata of both, and the archive of the latter.
need_agent() {
	dir=$tools/agents/$1-${2##*@}
	if [ ! -d "$dir" ]; then
		echo "Downloading $3" >&2
		rm -rf "$dir.partial"
		mkdir -p "$dir.partial"
		(cd "$dir.partial" && npm view --json "$2" >top.json && npm view --json "$3" >build.json && mv "$(npm pack --silent --ignore-scripts "$3")" build.tgz)
		mv "$dir.partial" "$dir"
	fi
	mkdir -p "$out"
	cp -r "$dir" "$out/$1"
}

need_agent claude @anthropic-ai/claude-code@2.1.358 @anthropic-ai/claude-code-linux-x64@2.1.358
if [ -n "${LONG-}" ]; then
	need_agent codex @openai/codex@0.177.3 @openai/codex@0.177.3-linux-x64
	need_agent gemini @google/gemini-cli@0.72.0 @google/gemini-cli@0.72.0
	need_agent opencode opencode-ai@1.19.5 opencode-linux-x64-baseline@1.19.5
	need_agent copilot @github/copilot@1.0.102 @github/copilot-linux-x64@1.0.102
	need_agent pi @earendil-works/pi-coding-agent@1.11.0 @earendil-works/pi-coding-agent@1.11.0
	for package in jiti@2.7.0 quickjs-wasi@3.6.2 @silvia-odwyer/photon-node@0.3.4; do
		name=${package%@*}
		need_agent "pi-${name##*/}" $package $package
	done

	client=$tools/mcp-client-1.32.3
	[ -d "$client/node_modules/@modelcontextprotocol" ] ||
		npm install --silent --ignore-scripts --no-audit --prefix "$client" @modelcontextprotocol/sdk@1.32.3
	cp -r "$client" "$out/mcp-client"
fi
