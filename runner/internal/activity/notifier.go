package activity

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/agentspec/agentspec/internal/base/program"
)

// commandPatience is how long the user's command may take for one event.
const commandPatience = 10 * time.Second

// A Kind is why the user is wanted.
type Kind string

// The kinds of event.
const (
	Waiting Kind = "waiting" // A turn has ended.
	Denied  Kind = "denied"  // A request was denied.
	Ended   Kind = "ended"   // A run that had a prompt has ended.
)

// An Event is something that the user is told of. Its message is one line that is safe to show.
type Event struct {
	Kind    Kind
	Message string
}

func (e Event) title(run string) string {
	words := map[Kind]string{Waiting: "is waiting for you", Denied: "was denied a request", Ended: "has ended"}
	return fmt.Sprintf("agentspec: run %s %s", run, words[e.Kind])
}

// Recipients are the ways to the user of one run.
type Recipients struct {
	Run, Workspace string
	// Alert, unless it is nil, shows a text by way of the terminal. It must not block.
	Alert func(text string)
	// Command is the user's own, and may be empty. It runs in Dir, and gets the event in variables, never as an argument.
	Command []string
	Dir     string
}

// A Notifier tells the user of events at a bounded rate. Of those that must wait, it keeps the latest of each kind.
type Notifier struct {
	to     Recipients
	pacer  *pacer
	stop   func()
	worker sync.WaitGroup

	mu      sync.Mutex
	pending []Event

	failure error // of the command's last run
}

// NewNotifier returns one that must be closed. ctx is only for the debug log.
func NewNotifier(ctx context.Context, to Recipients) *Notifier {
	n := &Notifier{to: to}
	ctx = context.WithoutCancel(ctx)
	n.pacer = newPacer(func() { n.deliverPending(ctx) })
	serving, stop := context.WithCancel(ctx)
	n.stop = stop
	n.worker.Go(func() { n.pacer.serve(serving) })
	return n
}

// Notify does not block.
func (n *Notifier) Notify(e Event) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.pending = slices.DeleteFunc(n.pending, func(earlier Event) bool { return earlier.Kind == e.Kind })
	n.pending = append(n.pending, e)
	n.pacer.ask()
}

// Close delivers what is pending. It returns why the user's command failed, if it did so the last time.
func (n *Notifier) Close(ctx context.Context) error {
	n.stop()
	n.worker.Wait()
	n.deliverPending(context.WithoutCancel(ctx))
	return n.failure
}

func (n *Notifier) deliverPending(ctx context.Context) {
	n.mu.Lock()
	events := n.pending
	n.pending = nil
	n.mu.Unlock()
	for _, e := range events {
		if n.to.Alert != nil {
			text := e.title(n.to.Run)
			if e.Message != "" {
				text += ": " + e.Message
			}
			n.to.Alert(text)
		}
		if len(n.to.Command) > 0 {
			n.failure = n.runCommand(ctx, e)
		}
	}
}

// runCommand gives the command a session of its own and no streams, since the terminal is the agent's.
func (n *Notifier) runCommand(ctx context.Context, e Event) error {
	ctx, cancel := context.WithTimeout(ctx, commandPatience)
	defer cancel()
	env := program.UserEnv(
		"AGENTSPEC_EVENT="+string(e.Kind), "AGENTSPEC_RUN="+n.to.Run, "AGENTSPEC_WORKSPACE="+n.to.Workspace,
		"AGENTSPEC_TITLE="+e.title(n.to.Run), "AGENTSPEC_MESSAGE="+e.Message,
	)
	cmd := program.Context{Dir: n.to.Dir, Env: env, SecretArgs: true}.Command(ctx, n.to.Command[0], n.to.Command[1:]...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	err := cmd.Run()
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("it took more than %v", commandPatience)
	}
	return err
}
