package live

import (
	"context"

	"github.com/agentspec/agentspec/internal/wire/inside"
	"github.com/agentspec/agentspec/runner/internal/state"
)

// WaitIdle returns once the run's agent waits for the user, or once the run has ended and its changes are recorded.
func (f Follower) WaitIdle(ctx context.Context) error {
	defer meanwhile(ctx, probeOf(f.Run).report)()
	for f.stillLive(ctx) {
		if f.Run.State == state.Running && f.Run.Turn.Activity == inside.Waiting {
			return nil
		}
		if err := pause(ctx); err != nil {
			return err
		}
	}
	return f.awaitEnd(ctx)
}
