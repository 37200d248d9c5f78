// Python, with a system library, a virtual environment, and tests that use a PostgreSQL on this machine.
image: "docker.io/library/python:3.13-slim"
agent: "claude"

setup: {
	run: ["apt-get update && apt-get install -y --no-install-recommends git libpq5"]
	egress: presets: ["debian"]
}

// Git should ignore .venv. It is made again only when requirements.txt changes.
prepare: {
	run: ["python -m venv .venv", ".venv/bin/pip install -r requirements.txt"]
	inputs: ["requirements.txt"]
	egress: presets: ["pypi"]
}
caches: ["~/.cache/pip"]
path: ["/workspace/.venv/bin"]

// This one port of this machine, and no other.
egress: hosts: "db.test": {address: "127.0.0.1", ports: [5432]}
env: DATABASE_URL: "postgresql://test@db.test/test"

workspace: exclude: ["data/customers/"]
