package live

import (
	"context"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/agentspec/agentspec/runner/internal/control"
	"github.com/agentspec/agentspec/runner/internal/state"
)

const (
	firstProbe     = 500 * time.Millisecond // Most waits are over by then.
	probeEvery     = 2 * time.Second
	answerPatience = 2 * time.Second // before a supervisor is called stuck
	killPatience   = 6 * time.Second // before one that has been continued is killed
)

// A probe looks after a run's supervisor while another goroutine waits for that.
type probe struct {
	workspace state.Workspace
	name, dir string
}

func probeOf(run *state.Run) probe {
	owner := run.Owner()
	return probe{workspace: run.Workspace, name: owner.Name, dir: owner.Dir}
}

// awaitStuck returns once the supervisor has been silent for patience, or else with false when ctx ends.
func (p probe) awaitStuck(ctx context.Context, patience time.Duration) (pid int, stuck bool) {
	for delay := firstProbe; ; delay = probeEvery {
		select {
		case <-ctx.Done():
			return 0, false
		case <-time.After(delay):
		}
		if pid, stuck := control.Stuck(p.dir, patience); stuck {
			return pid, ctx.Err() == nil
		}
	}
}

func (p probe) describe(pid int) string {
	if pid <= 0 {
		return fmt.Sprintf("the runner of run %s does not answer", p.name)
	}
	return fmt.Sprintf("the runner of run %s (process %d) does not answer", p.name, pid)
}

// report tells the user once if the supervisor is stuck.
func (p probe) report(ctx context.Context) {
	if pid, stuck := p.awaitStuck(ctx, answerPatience); stuck {
		p.workspace.Tellf("waiting: %s, and may be suspended; continue it, or end the run and keep its work with  agentspec stop %s",
			p.describe(pid), p.name)
	}
}

// unstick continues a stuck supervisor, so that it can end the run in good order.
// If it is stuck again, as is a job that needs its terminal, it is killed, and recovery records the changes.
func (p probe) unstick(ctx context.Context) {
	pid, stuck := p.awaitStuck(ctx, answerPatience)
	if !stuck {
		return
	}
	if pid <= 0 || pid == os.Getpid() {
		p.workspace.Tellf("waiting: %s, and cannot be signalled from here; continue or kill it where it was started", p.describe(pid))
		return
	}
	p.workspace.Tellf("%s, and may be suspended; continuing it", p.describe(pid))
	// A terminal suspends a whole job, with any git that the supervisor is waiting for.
	// A group that the supervisor does not lead may hold processes that have nothing to do with it.
	if group, err := syscall.Getpgid(pid); err == nil && group == pid && group > 1 {
		_ = syscall.Kill(-group, syscall.SIGCONT)
	}
	_ = syscall.Kill(pid, syscall.SIGCONT) // If it fails, the next probe finds the same.
	if again, stuck := p.awaitStuck(ctx, killPatience); !stuck || again != pid {
		return
	}
	p.workspace.Tellf("it still does not answer; killing it")
	if err := syscall.Kill(pid, syscall.SIGKILL); err != nil {
		p.workspace.Tellf("cannot kill process %d: %v", pid, err)
	}
}

// meanwhile runs watch until the result is called.
func meanwhile(ctx context.Context, watch func(context.Context)) (end func()) {
	ctx, cancel := context.WithCancel(ctx)
	go watch(ctx)
	return cancel
}
