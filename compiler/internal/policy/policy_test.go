package policy

import (
	"cmp"
	"path/filepath"
	"testing"

	"cuelang.org/go/cue"
	"cuelang.org/go/cue/cuecontext"

	specfile "github.com/agentspec/agentspec/compiler/internal/spec"
	"github.com/agentspec/agentspec/schema"
	"github.com/agentspec/agentspec/test/testenv"
)

// A field that plain CUE could not see would escape a constraint such as  spec: name?: _|_
func TestConstraintsSeeEveryFieldOfASpec(t *testing.T) {
	path := filepath.Join(t.TempDir(), specfile.Name)
	testenv.WriteFile(t, path, `image: "host", agent: "claude", aws: {services: ["s3"], regions: ["a"]}, gcloud: hosts: "a.googleapis.com": {}`)
	spec, diags, err := specfile.Load(t.Context(), path)
	testenv.Check(t, cmp.Or(err, diags.Err()))
	seen := (&specRenderer{checker: &checker{spec: spec, plan: spec.Plan}}).spec("")
	fields, err := cuecontext.New().CompileString(schema.Spec()).LookupPath(cue.ParsePath("#Spec")).Fields(cue.Optional(true))
	testenv.Check(t, err)
	for fields.Next() {
		if name := fields.Selector().Unquoted(); seen[name] == nil && name != "minVersion" { // That one says nothing of a sandbox.
			t.Errorf("a policy's CUE is not given %s", name)
		}
	}
}

func TestImagesComeFromWhereTheyAreAllowed(t *testing.T) {
	for _, c := range []struct {
		ref, origin string
		want        bool
	}{
		{"r.test/acme/app:1", "r.test", true},
		{"r.test/acme/app:1", "r.test/acme/*", true},
		{"r.test/acme/app@sha256:0", "r.test/acme/app", true},
		{"oci:./image", "oci:", true},
		{"r.test.evil.test/app:1", "r.test", false},
		{"r.test:5000/app:1", "r.test", false},
		{"r.test/acme/../evil:1", "r.test/acme", false},
		{"https://r.test@evil.test/kernel", "https://r.test", false},
		{"host:5000/app:1", "host", false},
		{"r.test/app:1", "", false},
	} {
		if got := comesFrom(c.ref, c.origin); got != c.want {
			t.Errorf("%s from %s: got %v", c.ref, c.origin, got)
		}
	}
}
