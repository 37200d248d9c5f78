package main

import (
	"testing"

	"cuelang.org/go/cue"
	"cuelang.org/go/cue/cuecontext"

	"github.com/agentspec/agentspec/test/testenv"
)

// The printed schema must stand alone, as it does for an editor and for cue vet.
func TestThePrintedSchemaJudgesSpecs(t *testing.T) {
	ctx := cuecontext.New()
	printed := ctx.CompileString(testenv.NewProject(t, testenv.Named("runc"), "host").Agentspec("schema").OK().Stdout)
	testenv.Check(t, printed.Err())
	for spec, valid := range map[string]bool{
		`image: "host", agent: "claude", egress: hosts: "api.test": {}`:  true,
		`image: "host", mount: {}`:                                       false,
		`image: "host", mounts: "/data": {source: "~/data", mode: "rx"}`: false,
		`command: ["make"]`:                                              false,
	} {
		err := printed.LookupPath(cue.ParsePath("#Spec")).Unify(ctx.CompileString(spec)).Validate(cue.Concrete(true))
		if (err == nil) != valid {
			t.Errorf("%s: got %v", spec, err)
		}
	}
}
