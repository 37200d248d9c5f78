package live

import (
	"context"
	"fmt"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/runner/internal/state"
)

// Deny takes hosts from a run. If the run is going on, it returns once the connections to them are cut.
func Deny(ctx context.Context, run *state.Run, hosts egress.Pattern) error {
	if err := run.Deny(ctx, hosts); err != nil {
		return err
	}
	client, err := Connect(ctx, run)
	if err == nil {
		defer client.Close()
		err = client.Cut(hosts)
	}
	if err == nil || run.Load() == nil && !run.State.Live() {
		return nil
	}
	return advice.Errorf("try again, or end it with  agentspec stop "+run.Name,
		"run %s may still have connections to %s: %v", run.Name, hosts, err)
}

// Refuse has a run deny a request that it holds.
func Refuse(ctx context.Context, run *state.Run, id int) error {
	client, err := Connect(ctx, run)
	if err != nil {
		return err
	}
	defer client.Close()
	if err := client.Refuse(id); err != nil {
		return fmt.Errorf("cannot answer run %s: %w", run.Name, err)
	}
	return nil
}
