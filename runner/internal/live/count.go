package live

import (
	"context"

	"github.com/agentspec/agentspec/runner/internal/control"
	"github.com/agentspec/agentspec/runner/internal/state"
)

// CountChanges has a run that is going on count its changed files, and reads the run afresh.
func CountChanges(ctx context.Context, run *state.Run) error {
	if run.State != state.Running || run.IsPart() {
		return nil
	}
	client, err := control.Connect(ctx, run.Dir)
	if err != nil {
		return err
	}
	defer client.Close()
	if err := client.CountChanges(); err != nil {
		return err
	}
	return run.Load()
}
