package access_test

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/compiler"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/access"
	"github.com/agentspec/agentspec/internal/access/grant"
	"github.com/agentspec/agentspec/targets"
	"github.com/agentspec/agentspec/test/testenv"
)

// A sample is a spec with one grant, a word by which that is known, and a policy that forbids it.
type sample struct {
	spec, word, policy string
	target             plan.Target // if not runc
}

const ownAgent = `agent: {name: "a", commands: interactive: ["a"], install: `

const aService = `services: db: {image: "r.test/db:1", `

// samples has one for each row of the table that is a grant.
var samples = map[string]sample{
	"egress and secrets":                   {spec: `egress: hosts: "a.test": {}`, word: "a.test", policy: `egress: {}`},
	"setup.egress":                         {spec: `setup: {run: ["x"], egress: hosts: "a.test": {}}`, word: "a.test", policy: `egress: {}`},
	"prepare.egress and prepare.secrets":   {spec: `prepare: {run: ["x"], secrets: KEY: {}}`, word: "KEY", policy: `secrets: names: []`},
	"agent.install.egress":                 {spec: ownAgent + `{run: ["x"], egress: hosts: "a.test": {}}}`, word: "a.test", policy: `egress: {}`},
	"git and prepare.git":                  {spec: `git: "g.test/acme/*": push: ["agent/*"]`, word: "g.test/acme/*", policy: `git: "g.test/acme/*": {}`},
	"mounts":                               {spec: `mounts: "/m": source: "~/datasets"`, word: "~/datasets", policy: `mounts: {}`},
	"services":                             {spec: `services: db: image: dockerfile: "Db.Dockerfile"`, word: "Db.Dockerfile", policy: `images: ["r.test"]`},
	"services.egress and services.secrets": {spec: aService + `egress: hosts: "a.test": {}}`, word: "a.test", policy: `egress: {}`},
	"services.mounts":                      {spec: aService + `mounts: "/m": source: "~/datasets"}`, word: "~/datasets", policy: `mounts: {}`},
	"containers":                           {spec: `containers: images: ["own.test/db"]`, word: "own.test/db:*", policy: `images: ["r.test"]`},
	"containers.egress":                    {spec: `containers: {images: ["r.test/db:1"], egress: hosts: "a.test": {}}`, word: "a.test", policy: `egress: {}`},
	"workspace.history":                    {spec: `workspace: history: true`, word: "every commit", policy: `spec: workspace: history: false`},
	"workspace.branches":                   {spec: `workspace: branches: ["trunk"]`, word: "trunk", policy: `spec: workspace: branches: [..."main"]`},
	"workspace.include":                    {spec: `workspace: include: [".env.local"]`, word: ".env.local", policy: `mounts: {}`},
	"workspace.root":                       {spec: `workspace: root: ".."`, word: "..", policy: `spec: workspace: root: "."`},
	"sudo":                                 {spec: `sudo: true`, word: "sudo", policy: `spec: sudo: false`},
	"ports":                                {spec: `ports: [8123]`, word: "8123", policy: `spec: ports: []`},
	"overrides.waive":                      {spec: `overrides: runc: waive: ["limits.pids"]`, word: "limits.pids", policy: `waivers: []`},
	"image":                                {spec: `image: dockerfile: "Own.Dockerfile"`, word: "Own.Dockerfile", policy: `images: ["r.test"]`},
	"kubernetes":                           {spec: `kubernetes: registry: "own.test/a"`, word: "own.test/a", policy: `images: ["r.test"]`, target: "kubernetes"},
	"what is fetched with a login":         {spec: ownAgent + `{npm: "@corp/a", program: "a"}}`, word: "@corp/a", policy: `packages: ["@acme/*"]`},
}

func TestEveryGrantIsKnownToApprovalReviewPolicyAndThePage(t *testing.T) {
	for _, name := range access.GrantRows() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if name == "copyAgentSettings" {
				t.Skip("only config.cue can ask for it, and testdata/script/ownsettings.txtar does")
			}
			s, ok := samples[name]
			if !ok {
				t.Fatal("add a sample for it")
			}
			spec := load(t, s.spec)
			now := access.Summarize(spec.Plan(), access.AsWritten)
			if !slices.ContainsFunc(now.Grants, func(g grant.Grant) bool { return strings.Contains(g.Text, s.word) }) {
				t.Errorf("approval shows %v", now.Grants)
			}
			widened := access.Compare(now.Ungranted(), now).Only(access.Widened)
			if !slices.ContainsFunc(widened, func(f access.Finding) bool { return strings.Contains(f.Text.String(), s.word) }) {
				t.Errorf("review finds %v", widened)
			}
			if passes(t, spec, s.policy) || !passes(t, load(t, ""), s.policy) {
				t.Errorf("the policy %s does not tell it from a spec without it", s.policy)
			}
			if page := accessPage(t, spec.Plan(), cmp.Or(s.target, "runc")); !strings.Contains(page, s.word) {
				t.Errorf("access.md does not have it:\n%s", page)
			}
		})
	}
}

func TestNoPolicyPassesAValueThatTheTableLacks(t *testing.T) {
	spec := load(t, "")
	spec.Plan().Setup.Inputs = []string{"x"}
	if passes(t, spec, `targets: ["runc"]`) {
		t.Error("it passes")
	}
}

func load(t *testing.T, fields string) *compiler.Spec {
	t.Helper()
	if !strings.HasPrefix(fields, "image:") {
		fields += "\nimage: \"r.test/app:1\""
	}
	spec, _ := compile(t, fields)
	return spec
}

func passes(t *testing.T, spec *compiler.Spec, fields string) bool {
	t.Helper()
	path := filepath.Join(t.TempDir(), "policy.cue")
	testenv.WriteFile(t, path, fields)
	ceiling, err := compiler.LoadPolicy(t.Context(), path)
	testenv.Check(t, err)
	violations, err := ceiling.Check(t.Context(), spec, "")
	testenv.Check(t, err)
	return len(violations) == 0
}

func accessPage(t *testing.T, p *plan.Plan, name plan.Target) string {
	t.Helper()
	pinned := plan.Digest("sha256:" + strings.Repeat("0", 64))
	p.Image.Pin = &plan.Pin{Digest: pinned, Platforms: map[plan.Platform]plan.Variant{plan.AMD64: {Digest: pinned}}}
	for _, image := range access.ServiceImages(p) {
		image.Pin = p.Image.Pin
	}
	target, err := targets.Lookup(name)
	testenv.Check(t, err)
	a, err := targets.Lower(p, target)
	testenv.Check(t, err)
	return string(a.Files["access.md"])
}
