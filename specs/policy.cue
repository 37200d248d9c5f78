// An administrator's ceiling on every spec of a machine. It is not a spec: install
// it as /etc/agentspec/policy.cue, or try it with `agentspec check --policy`.

// No sandbox shares the host's kernel.
targets: ["gvisor", "kata", "firecracker", "qemu", "apple"]
images: ["docker.io/library", "ghcr.io/acme"]

egress: {
	presets: ["github", "pypi"]
	hosts: {
		"api.anthropic.com": {}
		"api.github.com": {}
		// The company's own mirrors and services.
		"*.corp.example": {private: true, ports: [80, 443]}
	}
}

// No token's value enters a sandbox, and GitHub's goes only to GitHub.
secrets: {
	brokered: ["*_TOKEN", "*_KEY"]
	hosts: GITHUB_TOKEN: ["api.github.com"]
}

mounts: "~/datasets": "ro"
limits: time: "8h"
waivers: []
