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
	"github.com/agentspec/agentspec/runner/internal/answers"
)

// Added is what the user has allowed a run, and taken from it, since it was last started.
type Added struct {
	Version int          `json:"version"`
	Rules   egress.Rules `json:"rules"` // that its spec or config.cue has got
	answers.Set
}

func readAdded(file string) (Added, error) {
	a, err := fsutil.ReadJSON[Added](file, version, 16<<20)
	if errors.Is(err, fs.ErrNotExist) {
		return Added{Version: version}, nil
	}
	return a, err
}

// ClearAddedRules drops those of an earlier start.
func (run *Run) ClearAddedRules() error { return os.RemoveAll(run.Path(addedFile)) }

// Added returns a function that gives what the user has said by then.
func (run *Run) Added() func() Added {
	file := run.Path(addedFile)
	var mu sync.Mutex
	var seen fsutil.Stamp
	var last Added
	return func() Added {
		mu.Lock()
		defer mu.Unlock()
		info, err := os.Stat(file)
		if err != nil || fsutil.StampOf(info) == seen {
			return last
		}
		if now, err := readAdded(file); err == nil { // A file that cannot be read adds nothing, and lifts no denial.
			last = now
			seen = fsutil.StampOf(info)
		}
		return last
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
		if err := run.addRules(egress.Rules{rule}); err != nil {
			return names, fmt.Errorf("cannot tell run %s: %w", run.Name, err)
		}
		names = append(names, run.Name)
	}
	return names, nil
}

// editAdded needs the workspace's lock.
func (run *Run) editAdded(change func(*Added)) error {
	a, err := readAdded(run.Path(addedFile))
	if err != nil {
		return err
	}
	change(&a)
	return fsutil.WriteJSON(run.Path(addedFile), a, 0o600)
}
