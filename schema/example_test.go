package schema_test

import (
	"fmt"
	"log"

	"cuelang.org/go/cue"
	"cuelang.org/go/cue/cuecontext"

	"github.com/agentspec/agentspec/schema"
)

// This fills in the defaults of a spec that you wrote. For any other, use package compiler, which bounds the evaluation and checks more.
func ExampleSpec() {
	ctx := cuecontext.New()
	definition := ctx.CompileString(schema.Spec()).LookupPath(cue.ParsePath("#Spec"))
	spec := definition.Unify(ctx.CompileString(`image: "host", mounts: "/data": source: "~/datasets/small"`))
	mounts, err := spec.LookupPath(cue.ParsePath("mounts")).MarshalJSON()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(string(mounts))
	// Output: {"/data":{"source":"~/datasets/small","mode":"ro"}}
}
