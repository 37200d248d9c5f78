// Package live reaches a run that is going on, from outside its supervisor, and reads what it has kept of its output.
package live

import (
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/wire/inside"
	"github.com/agentspec/agentspec/runner/internal/control"
	"github.com/agentspec/agentspec/runner/internal/state"
	"github.com/agentspec/agentspec/runner/internal/terminal"
)

// A NotRunningError says that a run's supervisor cannot be reached.
type NotRunningError struct {
	Name    string
	Ended   bool // if it is false, the run is starting or ending
	failure error
}

func (e *NotRunningError) Error() string { return e.failure.Error() }
func (e *NotRunningError) Unwrap() error { return e.failure }

// Connect returns a client of the run's supervisor, or else a [*NotRunningError].
// Until the client is closed, the user is told if the supervisor gets stuck.
func Connect(ctx context.Context, run *state.Run) (control.Client, error) {
	owner := run.Owner()
	if !run.State.Live() {
		failure := advice.About(advice.Resume, owner.Name, fmt.Errorf("run %s has ended", run.Name), "resume run "+owner.Name)
		return control.Client{}, &NotRunningError{Name: run.Name, Ended: true, failure: failure}
	}
	failure := advice.Errorf("try again in a moment", "run %s is starting or ending", run.Name)
	if run.State == state.Preparing && (run.Load() != nil || run.State == state.Preparing) {
		return control.Client{}, &NotRunningError{Name: run.Name, failure: failure}
	}
	endProbe := meanwhile(ctx, probeOf(run).report)
	client, err := control.Connect(ctx, owner.Dir)
	if err != nil {
		endProbe()
		return client, &NotRunningError{Name: run.Name, failure: failure}
	}
	go func() {
		defer endProbe()
		_ = client.Wait()
	}()
	return client, nil
}

// Checkpoint has a run that is going on record its changes so far, and reports whether it did.
func Checkpoint(ctx context.Context, run *state.Run) (bool, error) {
	return askToRecord(ctx, run, control.Client.Checkpoint)
}

// KeepCheckpoint is [Checkpoint] for changes that the user is not shown, and that an apply must not take for shown.
func KeepCheckpoint(ctx context.Context, run *state.Run) (bool, error) {
	return askToRecord(ctx, run, control.Client.KeepCheckpoint)
}

func askToRecord(ctx context.Context, run *state.Run, ask func(control.Client) error) (bool, error) {
	client, err := Connect(ctx, run)
	if err != nil {
		return false, nil //nolint:nilerr // It is not going on.
	}
	defer client.Close()
	err = ask(client)
	if _, refused := errors.AsType[control.Refusal](err); refused {
		return false, fmt.Errorf("cannot record the changes of run %s so far: %w", run.Name, err)
	}
	return err == nil, run.Load()
}

// Exec runs a command beside the run's own and returns its status. With no command it runs a shell.
func Exec(ctx context.Context, run *state.Run, e control.Exec, stdio control.Stdio) (int, error) {
	client, err := Connect(ctx, run)
	if err != nil {
		return 0, err
	}
	defer client.Close()
	if len(e.Command) == 0 {
		e.Command = []string{inside.Guest, "shell"}
	}
	e.Abilities = terminal.Abilities()
	return client.Exec(e, stdio)
}

// DialSSH returns a connection to the run's SSH server.
func DialSSH(ctx context.Context, run *state.Run) (*net.UnixConn, error) {
	client, err := Connect(ctx, run)
	if err != nil {
		return nil, err
	}
	client.Close()
	return control.Dial(run.Owner().Dir)
}
