package supervise

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/debug"
	"github.com/agentspec/agentspec/runner/internal/conversation"
)

// intervalVariable lets the user have checkpoints more often.
const intervalVariable = "AGENTSPEC_CHECKPOINT_INTERVAL"

const (
	minInterval = 100 * time.Millisecond
	maxInterval = 50 * time.Second // The rest of a minute is for taking the checkpoint.
)

func checkpointInterval() (time.Duration, error) {
	value := os.Getenv(intervalVariable)
	if value == "" {
		return maxInterval, nil
	}
	interval, err := time.ParseDuration(value)
	if err != nil || interval < minInterval || interval > maxInterval {
		return 0, advice.Errorf("unset it, or give a time such as 10s",
			"%s is %q, and must be from %v to %v", intervalVariable, value, minInterval, maxInterval)
	}
	return interval, nil
}

// noteConversations puts into the record what any process needs to save the agent's conversation.
func (r *run) noteConversations() {
	handedOver := slices.Concat(r.record.HandedOver, r.vault.HandedOver())
	slices.Sort(handedOver)
	r.record.HandedOver = slices.Compact(handedOver)
	r.record.Conversations = conversation.Source{}
	agent := r.main.Artifact.Run.Agent
	home, err := filepath.Rel(r.main.Dir, r.main.home())
	if agent != nil && agent.Conversations != "" && err == nil {
		settings := slices.Sorted(maps.Keys(agent.Files))
		r.record.Conversations = conversation.Source{Home: home, Pattern: agent.Conversations, Settings: settings}
	}
}

// keepCheckpoints looks for changes at each interval while the command runs, until the result is called.
// A failure is told only then, since the terminal is the command's meanwhile.
func (r *run) keepCheckpoints(ctx context.Context) (stop func()) {
	ctx = context.WithoutCancel(ctx) // A git that is killed can leave a lock in the way of the last recording.
	stopped := make(chan struct{})
	var failure error
	var looking sync.WaitGroup
	looking.Go(func() {
		ticker := time.NewTicker(r.checkpointInterval)
		defer ticker.Stop()
		for {
			select {
			case <-stopped:
				return
			case <-ticker.C:
				failure = r.keepIfChanged(ctx)
				debug.Decide(ctx, "look for a checkpoint", "error", failure)
			}
		}
	})
	return func() {
		close(stopped)
		looking.Wait()
		if failure != nil {
			r.workspace().Tellf("warning: the last checkpoint that was due while the run went on is missing: %v", failure)
		}
	}
}

func (r *run) keepIfChanged(ctx context.Context) error {
	var errs []error
	// It fails itself only if the command is not running, or with a transfer. The last transfer reports what is lost.
	_ = r.whileRunning(ctx, func(t *trackedTree) error {
		if t.baseline != nil {
			errs = append(errs, t.KeepIfChanged(ctx, t.baseline))
		}
		return nil
	})
	return errors.Join(errs...)
}

// keepCheckpoint keeps one as of now, and leaves what the user was last shown as it is.
func (r *run) keepCheckpoint(ctx context.Context) error {
	return r.whileRunning(ctx, func(t *trackedTree) error {
		if t.baseline == nil {
			return nil
		}
		return t.KeepNow(ctx, t.baseline)
	})
}
