package project

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/rogpeppe/go-internal/diff"

	"github.com/agentspec/agentspec/compiler"
	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/runner"
	"github.com/agentspec/agentspec/runner/audit"
)

// maxAttempts bounds the different requests that are read from the logs.
const maxAttempts = 100_000

// A Suggestion is a patch to a spec, with which that compiles and keeps to the policy. It has been neither applied nor approved.
// Its texts have hosts and paths that a sandbox chose, so escape them for a terminal.
type Suggestion struct {
	// Patch is for git apply. It is empty if there is nothing to change.
	Patch []byte
	// Changes has a sentence for each change, and LeftOut has one for each that could not be made.
	Changes, LeftOut []string
	// Runs names those whose logs were read.
	Runs []string
}

// Suggest proposes the narrowest rules that would have passed the denied requests of some runs.
// With no name, it reads those of all the spec's runs that are kept, and of its last setup.
func (p *Project) Suggest(ctx context.Context, runs ...string) (Suggestion, error) {
	// A denial has a fix only if it was for want of a rule.
	t := traffic{wanted: func(e audit.Entry) bool { return e.Verdict == audit.Deny && e.Fix != "" }}
	return p.suggest(ctx, runs, &t, func(l *loaded) (compiler.Revised, error) {
		return l.AllowAttempts(ctx, t.attempts, l.policy)
	})
}

// SuggestUnused proposes to drop the hosts, presets, brokered secrets and images that none of some runs has used.
// With no name, it reads all the spec's runs that are kept. It leaves setup's alone, and those of any other part that has not run.
func (p *Project) SuggestUnused(ctx context.Context, runs ...string) (Suggestion, error) {
	t := traffic{wanted: func(e audit.Entry) bool { return e.Verdict == audit.Allow }}
	return p.suggest(ctx, runs, &t, func(l *loaded) (compiler.Revised, error) {
		switch {
		case len(t.runs) == 0:
			return compiler.Revised{}, advice.Errorf("ask again after some typical runs", "no run of this spec is kept")
		case len(t.attempts) == maxAttempts:
			return compiler.Revised{}, advice.Errorf("name fewer runs", "the logs have more than %d different requests", maxAttempts)
		}
		owners := slices.DeleteFunc(t.owners, func(owner diag.Field) bool { return owner == diag.Field(audit.Setup) })
		return l.DropUnused(ctx, t.attempts, owners, l.policy)
	})
}

func (p *Project) suggest(
	ctx context.Context, runs []string, t *traffic, revise func(*loaded) (compiler.Revised, error),
) (Suggestion, error) {
	l, err := p.useToWrite(ctx)
	if err != nil {
		return Suggestion{}, err
	}
	ctx, end := l.options.begin(ctx, "suggest")
	defer end()
	if _, err := l.PinKnown(ctx); err != nil {
		return Suggestion{}, err
	}
	r, err := l.options.runner(l.WorkspaceRoot())
	if err != nil {
		return Suggestion{}, err
	}
	if err := t.read(ctx, r, l.Path(), runs); err != nil {
		return Suggestion{}, err
	}
	revised, err := revise(l)
	if err != nil {
		return Suggestion{}, err
	}
	s := Suggestion{Changes: revised.Changes, LeftOut: append(revised.LeftOut, t.byHand...), Runs: t.runs}
	if len(s.Changes) > 0 {
		s.Patch = patchFor(fsutil.RealPath(l.Path()), revised)
	}
	return s, nil
}

// patchFor names the file from the top of its repository, which is where git apply looks from any directory above the file.
func patchFor(path string, revised compiler.Revised) []byte {
	dir := filepath.Dir(path)
	name, _ := filepath.Rel(cmp.Or(git.Top(dir), dir), path) // Both are absolute.
	a := "a/" + name
	b := "b/" + name
	if strconv.QuoteToASCII(name) != `"`+name+`"` || strings.Contains(name, " ") {
		a = strconv.Quote(a)
		b = strconv.Quote(b)
	}
	_, rest, _ := bytes.Cut(diff.Diff(a, revised.Before, b, revised.After), []byte("\n"))
	return append(fmt.Appendf(nil, "diff --git %s %s\n", a, b), rest...)
}

// traffic is the different requests of some logs that are wanted.
type traffic struct {
	wanted func(audit.Entry) bool

	attempts []compiler.Attempt
	seen     map[string]bool
	byHand   []string // a sentence for each denial that no rule for a path suits
	runs     []string
	owners   []diag.Field // the parts of the spec that are known to have run
}

func (t *traffic) read(ctx context.Context, r *runner.Runner, spec string, names []string) error {
	t.seen = map[string]bool{}
	runs, err := runsOfSpec(r, spec, names)
	if err != nil {
		return err
	}
	for _, run := range runs {
		info := run.Info()
		t.runs = append(t.runs, info.Name)
		if !info.Unprepared {
			t.ran("")
		}
		for _, s := range info.Services {
			t.ran(diag.Field("services").Key(s.Name))
		}
		err := run.Log(ctx, false, func(e audit.Entry) error {
			if e.Verdict == audit.Deny && run.TookBack(egress.Pattern(e.Host)) {
				return nil
			}
			return t.add(e)
		})
		if err != nil {
			return err
		}
	}
	if len(names) > 0 {
		return nil
	}
	return r.SetupLog(spec, t.add)
}

func runsOfSpec(r *runner.Runner, spec string, names []string) ([]*runner.Run, error) {
	if len(names) == 0 {
		runs, err := r.List()
		return slices.DeleteFunc(runs, func(run *runner.Run) bool {
			own, _ := run.Terms()
			return own != spec || run.Info().Of != ""
		}), err
	}
	var runs []*runner.Run
	for _, name := range names {
		run, err := r.Find(name)
		if err != nil {
			return nil, err
		}
		runs = append(runs, run)
	}
	return runs, nil
}

func (t *traffic) ran(owner diag.Field) {
	if !slices.Contains(t.owners, owner) {
		t.owners = append(t.owners, owner)
	}
}

func (t *traffic) add(e audit.Entry) error {
	a := attemptOf(e)
	t.ran(a.Owner)
	if e.Method == audit.Container || !t.wanted(e) || len(t.attempts) == maxAttempts {
		return nil
	}
	if e.Specific {
		if sentence := e.Reason + "; to allow it, add  " + e.Fix; e.Fix != "" && !t.seen[sentence] && len(t.byHand) < maxAttempts {
			t.seen[sentence] = true
			t.byHand = append(t.byHand, sentence)
		}
		return nil
	}
	if key := fmt.Sprintf("%#v", a); !t.seen[key] {
		t.seen[key] = true
		t.attempts = append(t.attempts, a)
	}
	return nil
}

func attemptOf(e audit.Entry) compiler.Attempt {
	if e.Method == audit.Pull {
		return compiler.Attempt{Image: e.Image}
	}
	a := compiler.Attempt{Owner: diag.Field(e.Phase), Host: e.Host, Port: e.Port, Secrets: e.Secrets}
	if e.Container != "" {
		a.Owner = "containers"
	} else if e.Service != "" {
		a.Owner = diag.Field("services").Key(e.Service)
	}
	if e.Path != "" {
		a.Method = e.Method
		a.Path = e.Path
	}
	return a
}
