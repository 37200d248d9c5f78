// A Go module, with Claude Code in a stock image. The agent is installed on first use,
// and never sees its key: store one with `agentspec login claude`, then type `agentspec run`.
image: "docker.io/library/golang:1.26"
agent: "claude"

// The modules are fetched before the agent starts, and again only when go.mod or go.sum changes.
prepare: {run: ["go mod download"], inputs: ["go.mod", "go.sum"], egress: presets: ["go"]}
caches: ["/go/pkg/mod", "~/.cache/go-build"]

// Remove this if the agent need not add a dependency.
egress: presets: ["go"]

limits: time: "4h"
