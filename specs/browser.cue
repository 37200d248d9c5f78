// Browser tests with Playwright. Its image has the browsers, so nothing but npm is reached.
// Keep the image's version the same as that of @playwright/test in package.json.
image: "mcr.microsoft.com/playwright:v1.56.0-noble"
agent: "claude"

prepare: {run: ["npm ci"], egress: presets: ["npm"]}
caches: ["~/.npm"]

// The browser reaches this server on the sandbox's own loopback, which needs no grant.
start: web: {
	command: ["npm", "run", "dev"]
	ready: ["curl", "-sf", "localhost:3000"]
}
