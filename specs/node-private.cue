// Node, with packages of a private scope. Only `npm ci` can use the token, it holds
// just a placeholder, and the agent gets neither. The repository's .npmrc says:
//
//	@acme:registry=https://npm.pkg.github.com
//	//npm.pkg.github.com/:_authToken=${NPM_TOKEN}
image: "docker.io/library/node:24"
agent: "codex"

prepare: {
	run: ["npm ci"]
	secrets: NPM_TOKEN: broker: hosts: ["npm.pkg.github.com"]
	egress: {
		presets: ["npm"]
		hosts: {
			// Fetching, and no publishing.
			"npm.pkg.github.com": requests: ["GET /**"]
			// Where that registry sends a download.
			"pkg-npm.githubusercontent.com": requests: ["GET /**"]
		}
	}
}
caches: ["~/.npm"]
path: ["/workspace/node_modules/.bin"]

// The development server, at 127.0.0.1:5173 on this machine.
ports: [5173]
