package state

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/internal/base/fsutil"
)

// added is the rules that the user has allowed a run since it began.
type added struct {
	Version int          `json:"version"`
	Rules   egress.Rules `json:"rules"`
}

func readAdded(file string) (added, error) {
	a, err := fsutil.ReadJSON[added](file, version, 16<<20)
	if errors.Is(err, fs.ErrNotExist) {
		return added{Version: version}, nil
	}
	return a, err
}

// ClearAddedRules drops those of an earlier start.
func (run *Run) ClearAddedRules() error { return os.RemoveAll(run.Path(addedFile)) }

// AddedRules returns a function that gives the rules which [Workspace.Allow] has added by then.
func (run *Run) AddedRules() func() egress.Rules {
	file := run.Path(addedFile)
	var mu sync.Mutex
	var seen fsutil.Stamp
	var rules egress.Rules
	return func() egress.Rules {
		mu.Lock()
		defer mu.Unlock()
		if info, err := os.Stat(file); err == nil && fsutil.StampOf(info) != seen {
			a, _ := readAdded(file) // A file that cannot be read adds nothing.
			seen = fsutil.StampOf(info)
			rules = a.Rules
		}
		return rules
	}
}

// Allow adds a rule to the live runs of the spec at a real path, and returns their names.
func (w Workspace) Allow(ctx context.Context, spec string, rule egress.Rule) (names []string, err error) {
	all, err := w.lock(ctx, lockFile, fsutil.Lock)
	if err != nil {
		return nil, err
	}
	defer all.Close()
	runs, err := w.List()
	if err != nil {
		return nil, err
	}
	for _, run := range runs {
		if !run.State.Live() || string(run.Spec) != spec {
			continue
		}
		if err := run.addRule(rule); err != nil {
			return names, fmt.Errorf("cannot tell run %s: %w", run.Name, err)
		}
		names = append(names, run.Name)
	}
	return names, nil
}

func (run *Run) addRule(rule egress.Rule) error {
	a, err := readAdded(run.Path(addedFile))
	if err != nil {
		return err
	}
	a.Rules = append(a.Rules, rule)
	return fsutil.WriteJSON(run.Path(addedFile), a, 0o600)
}
