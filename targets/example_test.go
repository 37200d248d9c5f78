package targets_test

import (
	"fmt"
	"log"
	"maps"
	"slices"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/targets"
)

func ExampleLower() {
	// A Plan usually comes from package compiler.
	p := &plan.Plan{Image: plan.Image{Kind: plan.HostImage}, Source: diag.NewSource("agent.cue", "")}
	gvisor, err := targets.Lookup("gvisor")
	if err != nil {
		log.Fatal(err)
	}
	a, err := targets.Lower(p, gvisor)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(slices.Sorted(maps.Keys(a.Files)))
	// Output: [access.md config.json run.json]
}

func ExampleCheck() {
	p := &plan.Plan{Image: plan.Image{Kind: plan.HostImage}, Limits: plan.Limits{Memory: 4 << 30}, Source: diag.NewSource("agent.cue", "")}
	seatbelt, err := targets.Lookup("seatbelt")
	if err != nil {
		log.Fatal(err)
	}
	for _, d := range targets.Check(p, seatbelt) {
		fmt.Println(d.Message)
	}
	// Output: target seatbelt cannot enforce limits.memory: its profiles have no resource limits
}

func ExampleTarget_Enforces() {
	for _, t := range targets.All() {
		if enforced, _ := t.Enforces(plan.Disk); enforced {
			fmt.Println(t.Name)
		}
	}
	// Output:
	// firecracker
	// qemu
	// bochs
	// kubernetes
}
