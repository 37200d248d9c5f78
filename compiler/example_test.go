package compiler_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/agentspec/agentspec/compiler"
	"github.com/agentspec/agentspec/compiler/diag"
)

func ExampleLoad() {
	p, warnings, err := compiler.Load(context.Background(), "testdata/agent.cue")
	if err != nil {
		log.Fatal(err)
	}
	warnings.Write(os.Stdout, false)
	fmt.Println(p.Image.Ref, "with", p.Limits.Memory)
	for _, s := range p.Secrets {
		fmt.Println(s.Name, "goes to", s.Broker)
	}
	// Output:
	// registry.test/golang:1.26 with 4GiB
	// GITHUB_TOKEN goes to [api.github.com]
}

func ExampleLoad_mistake() {
	_, _, err := compiler.Load(context.Background(), "testdata/typo.cue")
	if mistakes, ok := errors.AsType[diag.List](err); ok {
		mistakes.Write(os.Stdout, false)
	}
	// Output:
	// testdata/typo.cue:2:9: error: unknown field "memroy" in limits
	//     2 | limits: memroy: "4g"
	//       |         ^^^^^^
	//   hint: did you mean "memory"?
}

func ExampleLoadPinned() {
	p, _, err := compiler.LoadPinned(context.Background(), "testdata/agent.cue")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.19s\n", p.Image.Pin.Digest)
	for _, rule := range p.Egress {
		fmt.Println(rule.Host, rule.Requests)
	}
	// Output:
	// sha256:111111111111
	// api.github.com [GET /repos/acme/**]
	// modules.test [GET /** HEAD /**]
}
