// An agent that reviews pull requests in CI. Run it with the base branch's spec, so
// that a pull request cannot widen its own access:
//
//	agentspec run --trust --spec-from origin/main --prompt "Review this change"
//
// The job sets ANTHROPIC_API_KEY and GITHUB_TOKEN. Neither enters the sandbox.
image: "docker.io/library/golang:1.26"
agent: "claude"

workspace: history: true

secrets: GITHUB_TOKEN: broker: hosts: ["api.github.com"]
egress: hosts: "api.github.com": {
	requests: ["GET /repos/acme/app/**", "POST /repos/acme/app/issues/*/comments"]
	maxUpload: "5MiB"
}

limits: {pids: 2048, time: "20m"}
targets: ["gvisor"]
