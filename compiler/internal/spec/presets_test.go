package spec

import (
	"strings"
	"testing"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/internal/mirror"
	"github.com/agentspec/agentspec/test/testenv"
)

func TestPresetsFetchAndNeverPublish(t *testing.T) {
	spec, diags := load(t, `image: "host"
		egress: presets: ["go", "npm", "pypi", "crates", "maven", "rubygems", "debian", "ubuntu", "alpine", "conda", "github"]`)
	testenv.Check(t, diags.Err())
	for _, p := range spec.Unmirrored() {
		testenv.Check(t, spec.AddMirror(p, mirror.Mirror{URLs: []string{"https://" + p.Name + ".test"}}))
	}
	presets := map[string]bool{}
	for _, rule := range spec.Plan.Egress {
		presets[rule.Preset] = true
		rules := spec.Plan.Egress.ForHost(egress.Host(rule.Host))
		if len(rules.ForRequest("GET", "/some/package")) == 0 {
			t.Errorf("%s does not allow fetching", rule.Host)
		}
		for _, request := range []string{
			"PUT /package", "PUT /-/user/org.couchdb.user:me", "POST /-/v1/login", "DELETE /package/-rev/1", "POST /legacy/", "PUT /api/v1/crates/new",
			"POST /api/v1/gems", "POST /acme/app.git/git-receive-pack", "POST /graphql", "PATCH /repos/acme/app", "POST /acme/app.git/info/lfs/objects/batch",
		} {
			if method, path, _ := strings.Cut(request, " "); len(rules.ForRequest(method, path)) > 0 {
				t.Errorf("%s allows %s", rule.Host, request)
			}
		}
	}
	if len(presets) != 11 {
		t.Errorf("only %v gave rules", presets)
	}
}

// Each text gives a value or one error, and a value reads back as itself.
func FuzzSizesAndDurations(f *testing.F) {
	for _, s := range []string{"1.5GiB", "512 m", "1h30m", "2 days", "1e9", "0.0001s", ""} {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, s string) {
		c := &checker{src: diag.NewSource(Name, "")}
		if size, ok := c.size("size", []byte(s)); ok != (len(c.diags) == 0) || size < 0 || size > maxBytes {
			t.Fatalf("%q gives %v and %v", s, size, c.diags)
		} else if again, _ := c.size("size", []byte(size.String())); again != size {
			t.Fatalf("%v reads back as %v", size, again)
		}
		c.diags = nil
		if d := c.duration("time", s); (d > 0) != (len(c.diags) == 0) || d.Duration() > maxTime || d < 0 {
			t.Fatalf("%q gives %v and %v", s, d, c.diags)
		}
	})
}
