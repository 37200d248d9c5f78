package access_test

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/compiler"
	"github.com/agentspec/agentspec/internal/access"
	"github.com/agentspec/agentspec/test/testenv"
)

// removable has some grants for each row of the table that is a grant. Any of them may stand together.
var removable = map[string][]string{
	"egress and secrets": {
		`egress: hosts: "a.test": {requests: ["GET /**"], maxUpload: "1MiB"}`,
		`egress: presets: ["npm", "go", "conda", "maven", "pypi", "github"]`,
		`secrets: KEY: {}`,
		`secrets: TOKEN: broker: hosts: ["t.test"], egress: hosts: "t.test": {}`,
		`aws: {services: ["s3"], regions: ["eu-west-1"]}`,
		`gcloud: {project: "p", hosts: "storage.googleapis.com": {}}`,
	},
	"setup.egress":                         {`setup: egress: presets: ["npm", "debian"]`},
	"prepare.egress and prepare.secrets":   {`prepare: egress: presets: ["go"]`, `prepare: secrets: OTHER: {}`},
	"agent.install.egress":                 {`agent: install: egress: presets: ["npm"]`},
	"git and prepare.git":                  {`git: "g.test/acme/*": push: ["agent/*"]`, `prepare: git: "g.test/lib/*": {}`},
	"mounts":                               {`mounts: "/m": source: "~/m"`, `mounts: "/w": {source: "~/w", mode: "rw"}`},
	"services":                             {`services: built: {image: dockerfile: "Db.Dockerfile", ports: [1]}`},
	"services.egress and services.secrets": {`services: db: egress: presets: ["npm"]`, `services: db: secrets: PASSWORD: {}`},
	"services.mounts":                      {`services: db: mounts: "/m": source: "~/m"`},
	"containers":                           {`containers: {images: ["own.test/db"], login: true}`},
	"containers.egress":                    {`containers: {images: ["own.test/db"], login: true, egress: presets: ["npm"]}`},
	"workspace.history":                    {`workspace: history: true`},
	"workspace.branches":                   {`workspace: branches: ["trunk"]`},
	"workspace.include":                    {`workspace: include: [".env.local"]`},
	"workspace.root":                       {`workspace: root: ".."`},
	"sudo":                                 {`sudo: true`},
	"ports":                                {`ports: [8123]`, `caches: ["~/.cache"]`},
	"overrides.waive":                      {`overrides: runc: waive: ["limits.pids"]`},
	"kubernetes":                           {`kubernetes: {registry: "own.test/a", pullSecret: "s"}`},

	"image":                        nil, // Another image takes the place of a Dockerfile, and that is other code.
	"what is fetched with a login": nil, // It goes with its image or its agent.
	"copyAgentSettings":            nil, // No spec can ask for it.
}

const withoutGrants = `image: "r.test/app:1"
setup: run: ["x"]
prepare: run: ["y"]
services: db: {image: "r.test/db:1", ports: [5432]}
agent: {name: "a", commands: interactive: ["a"], install: run: ["z"]}
`

const lockedMirrors = `{"version": 1, "images": {}, "mirrors": {"npm": {"urls": ["http://127.0.0.1:4873"]}, "conda": {"urls": ["https://conda.test"]},
	"go": {"urls": ["https://go.test"], "sumdb": "sum.test"}, "debian": {"urls": ["http://apt.test"]}}}`

// strictly summarizes a spec whose mirrors are pinned, under the rule that finds the most to be wider.
func strictly(t *testing.T, fields string) access.Summary {
	t.Helper()
	return withLock(t, fields, lockedMirrors)
}

func withLock(t *testing.T, fields, lock string) access.Summary {
	t.Helper()
	top := t.TempDir()
	testenv.Check(t, initRepository(top))
	path := filepath.Join(top, "package", compiler.SpecName)
	testenv.WriteFile(t, path, fields)
	testenv.WriteFile(t, filepath.Join(top, "package", "agent.lock"), lock)
	spec, diags, err := compiler.Open(t.Context(), path, compiler.Options{Root: t.TempDir()})
	testenv.Check(t, cmp.Or(err, diags.Err()))
	_, err = spec.PinKnown(t.Context())
	testenv.Check(t, err)
	return access.Summarize(spec.Plan(), access.Facts{Path: access.AsWritten.Path, Strict: true})
}

func TestRemovingGrantsNeverWidens(t *testing.T) {
	for _, row := range access.GrantRows() {
		if _, ok := removable[row]; !ok {
			t.Errorf("add a grant of the row %q", row)
		}
	}
	all := slices.Sorted(slices.Values(slices.Concat(slices.Collect(maps.Values(removable))...)))
	for seed := range uint64(3) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			// The grants go one at a time. Each spec on the way is compared with every earlier one.
			grants := slices.Clone(all)
			rand.New(rand.NewPCG(seed, 1)).Shuffle(len(grants), func(i, j int) { grants[i], grants[j] = grants[j], grants[i] })
			var earlier []access.Summary
			for left := len(grants); left >= 0; left-- {
				now := strictly(t, withoutGrants+strings.Join(grants[:left], "\n"))
				for i, before := range earlier {
					for _, f := range access.Compare(before, now).Only(access.Widened) {
						t.Fatalf("without %q: %v", grants[left:len(grants)-i], f.Text)
					}
				}
				earlier = append(earlier, now)
			}
		})
	}
}

func TestRemovingAPresetOrTheAgentIsOneNarrowedLine(t *testing.T) {
	const rest = "image: \"r.test/app:1\"\nsecrets: KEY: {}\n"
	now := strictly(t, rest)
	for _, gone := range []string{
		`agent: "claude"`, `agent: "codex"`, `egress: presets: ["npm"]`, `egress: presets: ["go"]`, `egress: presets: ["conda"]`, `egress: presets: ["maven"]`,
	} {
		before := strictly(t, rest+gone)
		if lines := access.Compare(before, now).Folded(); len(lines) != 1 || lines[0].Change != access.Narrowed {
			t.Errorf("without %s: %v", gone, lines)
		}
		if lines := access.Compare(now, before).Folded(); len(lines) != 1 || lines[0].Change != access.Widened {
			t.Errorf("with %s: %v", gone, lines)
		}
	}
}

func TestWhatASpecAddsToAnAgentIsNeverFoldedIntoItsLine(t *testing.T) {
	const image = "image: \"r.test/app:1\"\n"
	now := strictly(t, image+`agent: {name: "claude", hosts: "own.test": requests: ["DELETE /**"], credentials: CLOUD_KEY: hosts: ["own.test"]
		args: ["--own"], env: OWN: "1", files: "~/.bashrc": "", install: run: ["own"]}`)
	var shown []string
	for _, line := range access.Compare(strictly(t, image), now).Folded() {
		shown = append(shown, line.Text.String())
	}
	for _, want := range []string{
		"own.test now accepts DELETE /** (agent claude)", "CLOUD_KEY can now be sent to own.test",
		"agent.args is now --own", "agent.env.OWN is now 1", "agent.files is now ~/.bashrc", "agent.install.run is now own",
	} {
		if !strings.Contains(strings.Join(shown, "\n"), want) {
			t.Errorf("%q is not among %q", want, shown)
		}
	}
}

func TestANarrowedLineHidesNoOtherChange(t *testing.T) {
	const spec = `image: "r.test/app:1", egress: presets: ["go"]`
	before := withLock(t, spec, lockedMirrors)
	now := withLock(t, spec, strings.Replace(lockedMirrors, "sum.test", "off", 1))
	if lines := access.Compare(before, now).Folded(); len(lines) != 2 || lines[0].Text.String() != "preset go now sets GOSUMDB to off" {
		t.Errorf("the lines are %v", lines)
	}
}
