package supervise

import (
	"context"
	"sync"
	"time"

	"github.com/agentspec/agentspec/internal/base/debug"
	"github.com/agentspec/agentspec/runner/internal/tokens"
)

// tokensInterval is the least time between two writes of the record for the count's sake.
const tokensInterval = time.Second

// countTokens makes the meter of all of the run's proxies, and keeps its count in the record until the result is called.
func (r *run) countTokens(ctx context.Context) (stop func()) {
	earlier := r.record.Tokens
	var budgets []*tokens.Budget
	if limit := r.job.Artifact.Run.Limits.Tokens; limit > 0 {
		budgets = append(budgets, tokens.NewRunBudget(limit, earlier.Spent()))
		if earlier.Spent() >= limit {
			r.workspace().Tellf("warning: run %s has spent its limits.tokens, so its model will not answer; raise that first", r.record.Name)
		}
	}
	if r.job.SharedBudget != nil {
		budgets = append(budgets, r.job.SharedBudget)
	}
	r.meter = tokens.NewMeter(earlier, budgets...)
	r.record.OutOfTokens = false

	stopped := make(chan struct{})
	var saving sync.WaitGroup
	saving.Go(func() {
		for {
			select {
			case <-stopped:
				return
			case <-r.meter.Changed():
				r.saveTokens(ctx)
			}
			select {
			case <-stopped:
				return
			case <-time.After(tokensInterval):
			}
		}
	})
	return func() {
		r.meter.Close()
		close(stopped)
		saving.Wait()
		select {
		case <-r.meter.Changed():
			r.saveTokens(ctx)
		default:
		}
	}
}

func (r *run) saveTokens(ctx context.Context) {
	var reading tokens.Reading
	err := r.editRecord(ctx, func() {
		reading = r.meter.Reading()
		r.record.Tokens = reading.Count
		r.record.OutOfTokens = reading.Refused
	})
	// The budget does not depend on the record, whose next write will have this count too.
	debug.Decide(ctx, "save the count of tokens", "spent", reading.Count.Spent(), "error", err)
	if r.job.Counted != nil {
		r.job.Counted(reading.Count)
	}
}
