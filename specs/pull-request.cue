// An agent that reads issues, pushes branches named agent/* and opens pull requests. It cannot merge,
// and it holds neither your git credentials nor gh's token. To use the token that gh has, put this in your config.cue:
//
//	secrets: GH_TOKEN: from: command: ["gh", "auth", "token"]
image: "docker.io/library/buildpack-deps:trixie"
agent: "claude"
setup: {
	run: ["apt-get update && apt-get install -y gh"]
	egress: presets: ["debian"]
}

workspace: history: true // which also brings origin
git: "github.com/acme/app": push: ["agent/*"]

// GraphQL names no repository in its path. Only a fine-grained token keeps gh to this one.
secrets: GH_TOKEN: broker: hosts: ["api.github.com"]
egress: hosts: "api.github.com": requests: [
	"GET /repos/acme/app/**",
	"POST /graphql query",
	"POST /graphql mutation createPullRequest",
	"POST /graphql mutation addComment",
]
env: {GH_NO_UPDATE_NOTIFIER: "1", GH_TELEMETRY: "false"}
