package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/pflag"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/runner"
)

// unapplied returns the names of the runs that hold changes which have not been applied.
func unapplied(runs []*runner.Run) (names []string) {
	for _, run := range runs {
		info := run.Info()
		if info.State == runner.Unapplied || info.State == runner.Unrecorded || info.State == runner.Running && info.Of == "" {
			names = append(names, info.Name)
		}
	}
	return names
}

// runsNamed returns "run a" or "runs a and b".
func runsNamed(names []string) string {
	if len(names) == 1 {
		return "run " + text.Some(names)
	}
	return "runs " + text.Some(names)
}

func notifyLeftOut(run *runner.Run) {
	for _, notice := range run.LeftOut() {
		notify(notice)
	}
}

func notifyUnapplied(r *runner.Runner) {
	runs, _ := r.List()
	if names := unapplied(runs); len(names) > 0 {
		details(1, "runs with unapplied changes: "+text.Some(names))
	}
}

// chooseRun finds the run to apply or discard. Unless it is named, that is the
// latest, and only if no other could be meant. apply passes over runs that changed nothing.
func chooseRun(r *runner.Runner, name, verb string) (*runner.Run, error) {
	if name != "" {
		return r.Find(name)
	}
	runs, err := r.List()
	if err != nil {
		return nil, err
	}
	if names := unapplied(runs); len(names) > 1 {
		return nil, advice.Errorf(fmt.Sprintf("name one, as in  agentspec %s %s", verb, names[len(names)-1]),
			"runs %s hold unapplied changes", text.Some(names))
	}
	if names := unapplied(runs); len(names) == 1 && verb == "apply" {
		return r.Find(names[0])
	}
	for _, run := range slices.Backward(runs) {
		info := run.Info()
		if verb == "apply" && info.State != runner.Unchanged && (info.Of == "" || info.State == runner.Unapplied) {
			return run, nil
		}
	}
	return r.Find("")
}

// findRun returns the run that the argument names, or else the latest.
func (in invocation) findRun(ctx context.Context) (*runner.Runner, *runner.Run, error) {
	r, _, err := in.runner(ctx)
	if err != nil {
		return nil, nil, err
	}
	run, err := r.Find(in.argument())
	return r, run, err
}

// withRun makes the action of a command for one run. Unless the user names a run, it takes the live one, or else the latest.
func withRun(act func(context.Context, invocation, *runner.Runner, *runner.Run) error) func(*pflag.FlagSet) action {
	return func(*pflag.FlagSet) action {
		return func(ctx context.Context, in invocation) error {
			r, _, err := in.runner(ctx)
			if err != nil {
				return err
			}
			runs, err := r.List()
			var going []string
			for _, run := range runs {
				if info := run.Info(); info.State.Live() && info.Of == "" {
					going = append(going, info.Name)
				}
			}
			if len(going) > 1 && in.argument() == "" {
				return advice.Errorf("name one", "runs %s are going on", text.Some(going))
			}
			if err != nil {
				return err
			}
			name := in.argument()
			if name == "" && len(going) == 1 {
				name = going[0]
			}
			run, err := r.Find(name)
			if err != nil {
				return err
			}
			return act(ctx, in, r, run)
		}
	}
}
