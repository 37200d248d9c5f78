package project_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/project"
)

// scratch makes a workspace with a spec, and options that keep agentspec's state beside it.
func scratch(spec string) (path string, options project.Options, remove func()) {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Panic(err)
	}
	path = filepath.Join(dir, "workspace", "agent.cue")
	if err := os.Mkdir(filepath.Dir(path), 0o755); err != nil {
		log.Panic(err)
	}
	if err := os.WriteFile(path, []byte(spec), 0o644); err != nil {
		log.Panic(err)
	}
	return path, project.Options{Root: filepath.Join(dir, "state")}, func() { os.RemoveAll(dir) }
}

func ExampleCheck() {
	path, options, remove := scratch(`image: "host", limits: memmory: "1GiB"`)
	defer remove()

	checked, err := project.Check(context.Background(), path, options)
	if err != nil {
		log.Panic(err)
	}
	for _, d := range checked.Diagnostics {
		fmt.Println(d.Hint)
	}
	// Output: did you mean "memory"?
}

func ExampleProject_Trust() {
	path, options, remove := scratch(`image: "host", egress: hosts: "api.example.org": {}`)
	defer remove()
	ctx := context.Background()

	p, err := project.Open(ctx, path, options)
	if err != nil {
		log.Panic(err)
	}
	trusted, err := p.Trust(ctx, "")
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(trusted.Grants[0].Text)
	// Output: reach api.example.org on port 443
}

func ExampleProject_CheckBuild() {
	path, options, remove := scratch(`image: "host"`)
	defer remove()
	ctx := context.Background()
	build := project.Build{Targets: []plan.Target{"runc"}}

	p, err := project.Open(ctx, path, options)
	if err != nil {
		log.Panic(err)
	}
	if stale, ok := errors.AsType[*project.StaleError](p.CheckBuild(ctx, build)); ok {
		fmt.Println(filepath.Base(stale.Files[0].Path), stale.Files[0].Problem)
	}
	if err := p.Build(ctx, build); err != nil {
		log.Panic(err)
	}
	fmt.Println(p.CheckBuild(ctx, build))
	// Output:
	// access.md is missing
	// <nil>
}
