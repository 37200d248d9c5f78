package plan_test

import (
	"fmt"

	"github.com/agentspec/agentspec/compiler/plan"
)

// What must a target provide to run this Plan, and what may it go without?
func ExamplePlan_Requirements() {
	p := &plan.Plan{
		Mounts:    []plan.Mount{{Path: "/data", Source: "~/datasets/small", Mode: plan.ReadOnly}},
		Limits:    plan.Limits{Memory: 4 << 30},
		Overrides: map[plan.Target]plan.Override{"seatbelt": {Waive: []plan.Requirement{"limits"}}},
	}
	for _, f := range p.Requirements() {
		if f.WaivedBy(p.Overrides["seatbelt"].Waive) {
			fmt.Println(f, "(waived)")
		} else {
			fmt.Println(f)
		}
	}
	// Output:
	// files
	// network
	// privileges
	// syscalls
	// limits.memory (waived)
	// mounts
}

func ExampleAgent_Command() {
	agent := &plan.Agent{
		Args: []string{"--model", "large"},
		Commands: plan.AgentCommands{
			Interactive: []string{"acme", "--yes"},
			Headless:    []string{"acme", plan.ArgsParameter, "--task=" + plan.PromptParameter},
		},
	}
	fmt.Printf("%q\n", agent.Command("", ""))
	fmt.Printf("%q\n", agent.Command("fix the tests", ""))
	// Output:
	// ["acme" "--yes" "--model" "large"]
	// ["acme" "--model" "large" "--task=fix the tests"]
}
