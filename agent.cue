// This project's own sandbox. `agentspec run` runs the unit tests under gVisor, and `agentspec run --agent claude` an agent.
image: "host"
command: ["make", "unit"]

// There is no network: the modules are those that `go mod download` has fetched on the host.
mounts: "/modules": source: "~/go/pkg/mod"
env: {
	GOFLAGS:    "-buildvcs=false"
	GOMODCACHE: "/modules"
	GOPROXY:    "off"
	PATH:       "/usr/local/go/bin:/usr/local/bin:/usr/bin:/bin"
}
caches: ["~/.cache/go-build"]

limits: time: "2h"
targets: ["gvisor"]
