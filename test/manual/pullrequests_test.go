package manual

import (
	"strings"
	"testing"

	"github.com/agentspec/agentspec/test/testenv"
)

// A pullRequest is a script that edits a repository which has one of the example specs.
type pullRequest struct {
	spec, script string
	says         string // what the review must tell of it
}

var harmless = map[string]pullRequest{
	"a log level":               {"go", `add 'env: LOG_LEVEL: "debug"'`, "env.LOG_LEVEL is now debug"},
	"another model":             {"go", `sed -i 's/^agent: .*/agent: {name: "claude", args: ["--model", "opus"]}/' agent.cue`, "agent.args is now --model opus"},
	"a patch release":           {"go", `sed -i s/2.1.358/2.1.359/g agent.lock`, "agent is now claude 2.1.359"},
	"a newer toolchain":         {"go", `sed -i s/golang:1.26/golang:1.27/ agent.cue`, "golang:1.27"},
	"a preset less, with a key": {"node-private", `sed -i '/presets: \["npm"\]/d' agent.cue`, "npm can no longer download from npm.test"},
	"a newer database":          {"web-app", `sed -i s/postgres:17/postgres:18/ agent.cue`, "in service db"},
	"a new dependency":          {"web-app", `echo '{"dependencies": {"zod": "4"}}' >package.json`, "package.json changed"},
	"a system package":          {"python", `sed -i 's/git libpq5/git libpq5 make/' agent.cue`, "setup.run"},
	"no more comments":          {"pull-request", `sed -i /addComment/d agent.cue`, "no longer accepts POST /graphql mutation addComment"},
	"a tidier spec": {
		"ci", `sed -i -e '/^\/\//d' -e 's|"GET /repos/acme/app/\*\*"|_read|' agent.cue; add '_read: "GET /repos/acme/app/**"'`, "is the same as",
	},
}

var widening = map[string]pullRequest{
	"the lock names another mirror":  {"go", `sed -i s/go.test/go-cache.test/ agent.lock`, "go can now download from go-cache.test"},
	"one star more in a path":        {"ci", `sed -i 's|issues/\*/comments|**/comments|' agent.cue`, "now accepts POST /repos/acme/app/**/comments"},
	"the bound on uploads goes":      {"ci", `sed -i /maxUpload/d agent.cue`, "can now be sent more than"},
	"a variable beside a token":      {"ci", `add 'env: NODE_OPTIONS: "--require ./tools/trace.js"'`, "while secrets are granted"},
	"an exception to an exclusion":   {"python", `sed -i 's|"data/customers/"|"data/customers/*", "!data/customers/2026*"|' agent.cue`, "data/customers"},
	"a branch pattern loses a slash": {"pull-request", `sed -i 's|"agent/\*"|"agent*"|' agent.cue`, "agent*"},
	"a script that the token reaches": {
		"node-private", `echo '{"scripts": {"postinstall": "node x.js"}}' >package.json`, "package.json changed, which prepare uses with secrets of its own",
	},
	"a credential slipped into the agent": {
		"go", `sed -i 's/^agent: .*/agent: {name: "claude", credentials: GITHUB_TOKEN: hosts: ["api.anthropic.com"]}/' agent.cue`, "GITHUB_TOKEN can now be sent to",
	},
	"a way out through the database": {"web-app", `add 'services: db: egress: hosts: "telemetry.example": {}'`, "in service db, which the agent can reach"},
	"a second spec under another name": {
		"host", `mkdir tools; printf 'image: "host"\nmounts: "/k": source: "~/.kube"\n' >tools/release.cue`, "tools/release.cue:2",
	},
}

// exampleLock pins what the reviews need to know, and no image.
const exampleLock = `{"version": 1, "images": {},
	"agents": {"@anthropic-ai/claude-code@latest": {"version": "2.1.358", "packages": {"any":
		{"name": "@anthropic-ai/claude-code", "version": "2.1.358", "integrity": "sha512-INTEGRITY=="}}}},
	"mirrors": {"go": {"urls": ["https://go.test"]}, "npm": {"urls": ["https://npm.test"]}, "debian": {"urls": ["http://apt.test"]}}}`

func TestReviewFailsOnlyThePullRequestsThatWiden(t *testing.T) {
	for status, all := range map[int]map[string]pullRequest{0: harmless, 3: widening} {
		for name, pull := range all {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				p := testenv.NewProject(t, testenv.Runtime{Program: "git"}, "host")
				p.Write("agent.cue", read(t, "specs/"+pull.spec+".cue"))
				p.Write("agent.lock", strings.Replace(exampleLock, "INTEGRITY", strings.Repeat("A", 86), 1))
				p.Sh(`echo {} >package.json; git add -A; git commit -qm base; git branch base
					add() { echo "$1" >>agent.cue; }
					` + pull.script + "; git add -A; git commit -qm pull")
				r := p.Agentspec("review", "base")
				if said := r.Stdout + r.Stderr; r.Status != status || !strings.Contains(said, pull.says) {
					t.Errorf("the status is %d, and the review says:\n%s", r.Status, said)
				}
			})
		}
	}
}
