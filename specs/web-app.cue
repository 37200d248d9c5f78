// A web application with a database. PostgreSQL is a sandbox of its own, which the agent reaches as db:5432.
image: "docker.io/library/node:24"
agent: "claude"

prepare: {run: ["npm ci"], egress: presets: ["npm"]}
caches: ["~/.npm"]

services: db: {
	image: "docker.io/library/postgres:17"
	env: POSTGRES_PASSWORD: "test"
	ready: ["pg_isready", "-h", "127.0.0.1"]
}
env: DATABASE_URL: "postgresql://postgres:test@db/postgres"

// The development server runs beside the agent, and you can open it at 127.0.0.1:3000.
start: web: command: ["npm", "run", "dev"]
ports: [3000]
