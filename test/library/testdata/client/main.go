// Client runs a command by a spec with only agentspec's public packages, and applies what it changes.
//
// Usage: client yes|nobody SPEC POLICY SCRIPT
package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/project"
	"github.com/agentspec/agentspec/runner"
)

func main() {
	err := do(context.Background(), os.Args[1], os.Args[2], os.Args[3], os.Args[4])
	if err == nil {
		return
	}
	if _, ok := errors.AsType[*project.NotApprovedError](err); ok {
		fmt.Println("refused: not approved")
	} else if _, ok := errors.AsType[*runner.MarkedError](err); ok {
		fmt.Println("refused: marked")
	} else if _, ok := errors.AsType[diag.List](err); ok {
		fmt.Println("refused: the spec")
	}
	fmt.Println(err)
	if failure, ok := errors.AsType[*diag.Failure](err); ok {
		fmt.Println("hint:", failure.Hint)
	}
	os.Exit(1)
}

func do(ctx context.Context, answer, spec, policy, script string) error {
	options := project.Options{Root: os.Getenv("CLIENT_STATE")}
	if policy != "" {
		options.Policies = []string{policy}
	}
	if answer == "yes" {
		options.Approve = func(_ context.Context, q project.Question) error {
			for _, g := range q.Grants {
				fmt.Println("asked:", g.Kind)
			}
			return nil
		}
	}
	p, err := project.Open(ctx, spec, options)
	if err != nil {
		return err
	}
	pinned, err := p.Pin(ctx)
	if err != nil {
		return err
	}
	resolved, err := pinned.Resolve(ctx, project.Request{Targets: []plan.Target{"runc"}, Command: []string{"sh", "-ec", script}})
	if err != nil {
		return err
	}
	approved, err := resolved.Approve(ctx)
	if err != nil {
		return err
	}
	session, err := approved.Start(ctx, runner.Streams{Out: os.Stdout, Err: os.Stderr})
	if err != nil {
		return err
	}
	var seen []string
	for event := range session.Events() {
		switch e := event.(type) {
		case runner.Request:
			if !e.Open {
				seen = append(seen, fmt.Sprint("event: ", e.Verdict, " ", e.Host))
			}
		case runner.Ended:
			seen = append(seen, fmt.Sprint("event: ended with ", *e.Info.Exit))
		}
	}
	run, err := session.Wait()
	if err != nil {
		return err
	}
	for _, line := range seen {
		fmt.Println(line)
	}
	return apply(ctx, run)
}

func apply(ctx context.Context, run *runner.Run) error {
	changes, err := run.Changes(ctx)
	if err != nil {
		return err
	}
	if err := run.Patch(ctx, os.Stdout, changes, false); err != nil {
		return err
	}
	_, err = run.Apply(ctx, runner.Selection{})
	return err
}
