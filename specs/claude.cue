// Claude Code in a stock image. It is installed on first use, and never sees its
// key: store one with `agentspec login claude`, and then type `agentspec run`.
image: "docker.io/library/golang:1.26"
agent: "claude"

egress: presets: ["go"]
