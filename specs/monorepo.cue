// One package of a monorepo. Save this as packages/api/agent.cue. The agent starts in
// that directory, and gets a copy of the whole repository so that it can import its siblings.
image: "docker.io/library/node:24"
agent: "claude"

workspace: {
	root: "../.."
	exclude: ["../billing"]
}

prepare: {run: ["cd ../.. && npm ci"], egress: presets: ["npm"]}
caches: ["~/.npm"]
