package runner_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/runner"
	"github.com/agentspec/agentspec/runner/audit"
	"github.com/agentspec/agentspec/targets"
)

// This runs a command in a sandbox that has been granted nothing, shows what it changed, and takes that.
func Example() {
	ctx := context.Background()
	runner.Recover(ctx, nil)

	// A Plan usually comes from package compiler. If it has grants, the user must approve them first.
	p := &plan.Plan{Image: plan.Image{Kind: plan.HostImage}, Source: diag.NewSource("agent.cue", "")}
	gvisor, err := targets.Lookup("gvisor")
	if err != nil {
		log.Fatal(err)
	}
	artifact, err := targets.Lower(p, gvisor)
	if err != nil {
		log.Fatal(err)
	}

	r, err := runner.New(".", func(message string) { log.Printf("%q", message) })
	if err != nil {
		log.Fatal(err)
	}
	run, err := r.Run(ctx, runner.Job{Artifact: artifact, Command: []string{"gofmt", "-w", "."}, Stdout: os.Stdout, Stderr: os.Stderr})
	if err != nil {
		log.Fatal(err)
	}

	changes, err := run.Changes(ctx)
	if err != nil {
		log.Fatal(err)
	}
	for _, c := range changes {
		fmt.Printf("%s %q\n", c.Kind, c.Path)
	}
	if _, err := run.Apply(ctx, runner.Selection{}); err != nil {
		log.Fatal(err)
	}
}

// This lists what the latest run of a workspace was denied.
func ExampleRun_Log() {
	r, err := runner.New(".", nil)
	if err != nil {
		log.Fatal(err)
	}
	run, err := r.Find("")
	if err != nil {
		log.Fatal(err)
	}
	err = run.Log(context.Background(), false, func(e audit.Entry) error {
		if e.Verdict == audit.Deny {
			fmt.Printf("%q: %q\n", e.Host, e.Reason)
		}
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleSelection_Selects() {
	sel := runner.Selection{Only: []string{"src"}, Skip: []string{"src/generated"}}
	fmt.Println(sel.Selects("src/main.go"), sel.Selects("src/generated/api.go"), sel.Selects("README.md"))
	// Output: true false false
}
