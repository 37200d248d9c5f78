package project

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/agentspec/agentspec/compiler"
	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/git"
)

// Checked is what [Check] finds.
type Checked struct {
	Diagnostics diag.List       `json:"diagnostics"` // mistakes and warnings, in source order
	Spec        json.RawMessage `json:"spec"`        // with its defaults filled in; nil if there is a mistake
}

// Check validates a spec, offline, and holds the hosts that its lock gives the presets to the policy too.
// Mistakes in the spec or in a policy are among the diagnostics. The error is for a file that cannot be read.
func Check(ctx context.Context, path string, o Options) (Checked, error) {
	l, diags, err := load(ctx, path, o)
	if err == nil && l != nil {
		var violations diag.List
		violations, err = l.checkMirrors(ctx)
		diags = append(diags, violations...)
	}
	if mistakes, ok := errors.AsType[diag.List](err); ok {
		return Checked{Diagnostics: mistakes.Sorted()}, nil
	} else if err != nil {
		return Checked{}, err
	}
	checked := Checked{Diagnostics: diags.Sorted()}
	if diags.Err() == nil {
		checked.Spec = l.JSON()
	}
	return checked, nil
}

func (l *loaded) checkMirrors(ctx context.Context) (diag.List, error) {
	if l.policy.Empty() || !l.FollowsMirrors() {
		return nil, nil
	}
	if _, err := l.PinKnown(ctx); err != nil {
		return nil, err
	}
	return l.policy.Check(ctx, l.Spec, "")
}

// Find returns the real path of the nearest spec in dir or above it: the nearest that a git revision has, or with none the work tree's.
func Find(ctx context.Context, dir, revision string) (string, error) {
	if revision == "" {
		return compiler.Find(fsutil.RealPath(dir))
	}
	dir = fsutil.RealPath(dir)
	rev, err := git.Resolve(ctx, dir, revision)
	if err != nil {
		return "", err
	}
	path, err := nearestAt(ctx, rev, dir, func(string) bool { return false })
	if err == nil && path == "" {
		err := fmt.Errorf("%s has no %s here or in a directory above", revision, compiler.SpecName)
		return "", advice.About(advice.FindAtRevision, "", err, "name another revision, or the spec's path")
	}
	return path, err
}

// nearestAt returns the nearest agent.cue that a revision has in dir or above it, or "".
func nearestAt(ctx context.Context, rev git.Revision, dir string, alsoCounts func(path string) bool) (string, error) {
	for ; ; dir = filepath.Dir(dir) {
		path := filepath.Join(dir, compiler.SpecName)
		has, err := rev.Has(ctx, path)
		if err != nil || has || alsoCounts(path) {
			return path, err
		}
		if dir == rev.Top || dir == filepath.Dir(dir) {
			return "", nil
		}
	}
}
