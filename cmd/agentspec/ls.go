package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/pflag"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/batch"
	"github.com/agentspec/agentspec/runner"
)

var lsCommand = command{
	name: "ls", arguments: "[BATCH] [--json]",
	summary: "List this workspace's runs, or the results of one batch",
	example: "agentspec ls",
	maxArgs: 1,
	define: func(flags *pflag.FlagSet) action {
		asJSON := flags.Bool("json", false, "print them as JSON")
		return func(ctx context.Context, in invocation) error { return list(ctx, in, *asJSON) }
	},
}

// A listed is a run, and its task if it is part of a batch.
type listed struct {
	runner.Info
	Task *batch.Task `json:"task,omitempty"`
}

func list(ctx context.Context, in invocation, asJSON bool) error {
	r, _, err := in.runner()
	if err != nil {
		return err
	}
	store, err := in.batches()
	if err != nil {
		return err
	}
	var batches [][]batch.Task
	taskOf := map[string]*batch.Task{}
	for _, b := range store.List() {
		if in.name() != "" && in.name() != b.Name {
			continue
		}
		tasks := b.Tasks(ctx)
		batches = append(batches, tasks)
		for _, t := range tasks {
			if t.Status != batch.Queued {
				taskOf[t.Run] = &t
			}
		}
	}
	runs, err := r.List()
	if err != nil {
		return err
	}
	all, alone, byName := []listed{}, []runner.Info{}, map[string]runner.Info{}
	for _, run := range runs {
		info := run.Info()
		all, alone, byName[info.Name] = append(all, listed{info, taskOf[info.Name]}), append(alone, info), info
	}
	alone = slices.DeleteFunc(alone, func(info runner.Info) bool { return taskOf[info.Name] != nil || in.name() != "" })
	switch {
	case in.name() != "" && len(batches) == 0:
		return advice.Errorf("agentspec ls  lists all that there is", "this workspace has no batch %q", in.name())
	case in.name() != "" && asJSON:
		return printJSON(batches[0])
	case asJSON:
		return printJSON(all)
	case len(alone) > 0 || len(batches) == 0:
		err = printRuns(alone)
	}
	for i, tasks := range batches {
		if i+len(alone) > 0 {
			fmt.Println()
		}
		fmt.Println(tally(tasks))
		printTasks(tasks, byName)
	}
	return err
}

// discardBatch reports whether there was a batch of the name that was given.
func discardBatch(ctx context.Context, in invocation) (bool, error) {
	batches, err := in.batches()
	if err != nil {
		return false, err
	}
	b, err := batches.Find(in.name())
	if b == nil {
		return false, err
	}
	if err = b.Discard(ctx); err == nil {
		notifyf("discarded batch %s and its runs", b.Name)
	}
	return true, err
}

// batches returns those of the workspace.
func (in invocation) batches() (*batch.Store, error) {
	_, workspace, err := in.runner()
	if err != nil {
		return nil, err
	}
	return batch.Open(workspace, notify)
}

// checkNotABatch refuses, for a single run, a name that belongs to a batch.
func checkNotABatch(in invocation, name string) error {
	batches, err := in.batches()
	if err != nil {
		return nil //nolint:nilerr // there is no spec in the work tree, and loading one says so
	}
	return batches.CheckFree(name)
}
