package runner_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/runner"
)

// This runs a command in a sandbox, shows what it changed, and takes that.
func Example() {
	workspace, root, remove := scratch()
	defer remove()
	ctx := context.Background()

	r, err := runner.Open(workspace, runner.Options{Root: root})
	check(err)
	r.Recover(ctx)

	// An artifact comes from targets.Lower. If it has grants, the user must approve them first.
	job := runner.Job{Artifact: hostArtifact(), Command: []string{"sh", "-c", "echo world >>greeting"}}
	run, err := r.Run(ctx, job)
	check(err)

	changes, err := run.Changes(ctx)
	check(err)
	for _, c := range changes {
		fmt.Printf("%s %q +%d\n", c.Kind, c.Path, c.Added)
	}
	_, err = run.Apply(ctx, runner.Selection{})
	check(err)
	fmt.Println(run.Info().State)
	// Output:
	// modified "greeting" +1
	// applied
}

// This runs a command with input and output of the caller's, and follows its events.
func ExampleRunner_Start() {
	workspace, root, remove := scratch()
	defer remove()
	r, err := runner.Open(workspace, runner.Options{Root: root})
	check(err)

	var out bytes.Buffer
	job := runner.Job{Artifact: hostArtifact(), Name: "shout", Command: []string{"tr", "a-z", "A-Z"}}
	session, err := r.Start(context.Background(), job, runner.Streams{In: strings.NewReader("quiet"), Out: &out})
	check(err)
	for event := range session.Events() {
		switch e := event.(type) {
		case runner.Started:
			fmt.Println("started", e.Info.Name)
		case runner.Request:
			fmt.Printf("%s %q\n", e.Verdict, e.Host)
		case runner.Ended:
			fmt.Println("ended with status", *e.Info.Exit)
		}
	}
	_, err = session.Wait()
	check(err)
	fmt.Println(out.String())
	// Output:
	// started shout
	// ended with status 0
	// QUIET
}

// This tells a run that does not exist from other failures, and reads the hint.
func ExampleRunner_Find() {
	workspace, root, remove := scratch()
	defer remove()
	r, err := runner.Open(workspace, runner.Options{Root: root})
	check(err)

	_, err = r.Find("7")
	if notFound, ok := errors.AsType[*runner.NotFoundError](err); ok {
		fmt.Println("there is no run", notFound.Name)
	}
	if failure, ok := errors.AsType[*diag.Failure](err); ok {
		fmt.Println(failure.Hint)
	}
	// Output:
	// there is no run 7
	// start one with  agentspec run
}

func ExampleSelection_Selects() {
	sel := runner.Selection{Only: []string{"src"}, Skip: []string{"src/generated"}}
	fmt.Println(sel.Selects("src/main.go"), sel.Selects("src/generated/api.go"), sel.Selects("README.md"))
	// Output: true false false
}
