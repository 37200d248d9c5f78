package cli

import (
	"context"
	"math"
	"os"
	"path/filepath"

	"github.com/spf13/pflag"

	"github.com/agentspec/agentspec/cmd/agentspec/internal/pager"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/project"
)

var suggestCommand = command{
	name:        "suggest",
	arguments:   "[N|BATCH]... [--unused]",
	summary:     "Print a patch to the spec that allows what runs were denied, or drops what they never used",
	example:     "agentspec suggest 3",
	maxArgs:     math.MaxInt,
	takesPolicy: true,
	define: func(flags *pflag.FlagSet) action {
		unused := flags.Bool("unused", false, "propose to drop the grants that those runs have not used")
		return func(ctx context.Context, in invocation) error {
			p, err := in.open(ctx)
			if err != nil {
				return err
			}
			suggest := p.Suggest
			if *unused {
				suggest = p.SuggestUnused
			}
			runs, err := expandBatches(ctx, p, in.args)
			if err != nil {
				return err
			}
			s, err := suggest(ctx, runs...)
			if err != nil {
				return err
			}
			if err := printPatch(s.Patch); err != nil {
				return err
			}
			explainSuggestion(s, *unused, in.gitApplyLine(ctx))
			return nil
		}
	},
}

// expandBatches puts the runs that are kept of a batch in the place of its name.
func expandBatches(ctx context.Context, p *project.Project, names []string) (runs []string, err error) {
	if len(names) == 0 {
		return nil, nil
	}
	w, err := p.Workspace()
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		b, err := w.FindBatch(name)
		if err != nil {
			return nil, err
		}
		if b == nil {
			runs = append(runs, name)
			continue
		}
		var kept []string
		for _, t := range b.Tasks(ctx) {
			if _, err := w.Runs().Find(t.Run); err == nil && t.Status != project.TaskQueued {
				kept = append(kept, t.Run)
			}
		}
		if len(kept) == 0 {
			return nil, advice.Errorf("agentspec ls  lists the runs that there are", "no run of batch %s is kept", name)
		}
		runs = append(runs, kept...)
	}
	return runs, nil
}

// gitApplyLine returns the command that applies a patch to the spec.
// Git skips a file that is not below its directory, and says nothing of that.
func (in invocation) gitApplyLine(ctx context.Context) string {
	spec, err := in.specPath(ctx)
	if err != nil {
		return "git apply"
	}
	spec, err = filepath.Abs(spec)
	if err != nil {
		return "git apply"
	}
	dir := filepath.Dir(fsutil.RealPath(spec))
	if relative(dir) == "." {
		return "git apply"
	}
	return "git -C " + text.Shell(relative(dir)) + " apply"
}

func printPatch(patch []byte) error {
	if !isTerminal(os.Stdout) {
		_, err := os.Stdout.Write(patch)
		return err
	}
	painter := pager.NewPatchWriter(os.Stdout, palette(os.Stdout))
	defer painter.Flush()
	_, err := painter.Write(patch)
	return err
}

func explainSuggestion(s project.Suggestion, unused bool, gitApply string) {
	runs := text.Count(len(s.Runs), "run")
	switch {
	case len(s.Changes) > 0:
		notifyf("from the logs of %s, this patch would:", runs)
		details(len(s.Changes), s.Changes...)
	case unused:
		notifyf("nothing to drop, from the logs of %s", runs)
	default:
		notifyf("nothing to allow, from the logs of %s", runs)
	}
	if len(s.LeftOut) > 0 {
		notify("left out:")
		details(maxDetails, s.LeftOut...)
	}
	if len(s.Changes) == 0 {
		return
	}
	if !unused {
		notify("the agent chose these hosts and paths, and a prompt injection may have chosen for it; keep only what you recognize")
	}
	labelled("next", "pipe this command to  "+gitApply+"  then  agentspec review  and  agentspec trust")
}
