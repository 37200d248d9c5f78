// A Node project whose tests start PostgreSQL and Redis with Testcontainers. The sandbox gets
// a Docker API and no Docker socket: each container is one more sandbox of the run.
image: "docker.io/library/node:24"
agent: "claude"

prepare: {run: ["npm ci"], inputs: ["package.json", "package-lock.json"], egress: presets: ["npm"]}

// Only these images can be pulled. A name without a tag allows every version.
containers: {
	images: ["postgres:17*", "redis"]
	max: 4
}

// Each container has these limits to itself.
limits: {memory: "4GiB", time: "4h"}
