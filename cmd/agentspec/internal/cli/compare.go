package cli

import (
	"cmp"
	"context"
	"path/filepath"

	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/runner"
)

// A comparison is what the arguments of diff name.
type comparison struct {
	from, to runner.Point // from is zero for the baseline of the other
	paths    []string     // relative to the top of the workspace
}

func parsePoint(word string) (runner.Point, error) {
	p, err := runner.ParsePoint(word)
	if err != nil {
		return p, usageError{err}
	}
	return p, nil
}

func parseComparison(r *runner.Runner, workspace string, in invocation) (c comparison, err error) {
	for _, word := range in.args {
		c.from = c.to
		c.to, err = parsePoint(word)
		if err != nil {
			return c, err
		}
	}
	run, err := r.Find(c.to.Run)
	if err != nil {
		return c, err
	}
	c.to.Run = run.Info().Name
	for _, typed := range in.rest {
		p := inWorkspace(cmp.Or(run.Info().Of, workspace), typed)
		if !filepath.IsLocal(p) {
			return c, usagef("name files or directories in it", "%s is outside the workspace", text.Name(typed))
		}
		c.paths = append(c.paths, p)
	}
	return c, nil
}

// isOfResult reports whether it shows a run's changes as apply would take them.
func (c comparison) isOfResult() bool { return c.from.Run == "" && c.to.Checkpoint == 0 }

// noteShown tells what else there is of a run whose result was asked for, and notes if the user sees all of that result.
func (c comparison) noteShown(ctx context.Context, r *runner.Runner) error {
	run, err := r.Find(c.to.Run)
	if err != nil {
		return err
	}
	notifyLeftOut(run)
	for _, part := range run.Parts() {
		if info := part.Info(); info.Files > 0 {
			notifyf("its changes to %s are in  agentspec diff %s", info.Of, info.Name)
		}
	}
	if len(c.paths) > 0 {
		return nil
	}
	return run.MarkShown(ctx)
}

func (c comparison) notifyNothing(r *runner.Runner) {
	where := ""
	if len(c.paths) > 0 {
		where = " at " + text.Some(c.paths)
	}
	switch {
	case c.from.Run != "":
		notifyf("%s and %s have the same files%s", c.from, c.to, where)
	case c.to.Checkpoint != 0:
		notifyf("by checkpoint %d, run %s had changed nothing%s", c.to.Checkpoint, c.to.Run, where)
	default:
		notifyf("run %s changed nothing%s", c.to.Run, where)
		notifyUnapplied(r)
	}
}
