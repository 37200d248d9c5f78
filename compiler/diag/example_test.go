package diag_test

import (
	"fmt"
	"os"

	"github.com/agentspec/agentspec/compiler/diag"
)

// A Plan's Source has its places filled in, so a check of your own can point at a field as agentspec's do.
func ExampleSource_AtValue() {
	src := diag.NewSource("agent.cue", `image: "debian:latest"`)
	src.Places["image"] = diag.Place{Value: diag.Pos{Line: 1, Column: 8, Length: 15}}

	diags := diag.List{src.AtValue("image", "the tag moves", `name a release, such as "debian:13"`).AsWarning()}
	diags.Write(os.Stdout, false)
	fmt.Println("error:", diags.Err())
	// Output:
	// agent.cue:1:8: warning: the tag moves
	//     1 | image: "debian:latest"
	//       |        ^^^^^^^^^^^^^^^
	//   hint: name a release, such as "debian:13"
	// error: <nil>
}

func ExampleField() {
	fmt.Println(diag.Field("egress").Key("hosts").Key("api.example.org").Key("ports").Index(0))
	// Output: egress.hosts."api.example.org".ports[0]
}
