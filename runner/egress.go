package runner

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/gofrs/flock"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/internal/fsutil"
	"github.com/agentspec/agentspec/internal/inside"
	"github.com/agentspec/agentspec/runner/audit"
	"github.com/agentspec/agentspec/runner/internal/proxy"
	"github.com/agentspec/agentspec/runner/internal/sandbox"
)

// startProxy gives a job its way out, and what it needs to use it. The function that it returns ends the proxy.
func (run *Run) startProxy(job Job, work *sandbox.Job, gate *proxy.Gate) (stop func(), err error) {
	log := audit.NewLog(run.path(logFile), func(s string) string { return run.vault.Needles().Folded().MaskString(s) })
	p, err := proxy.New(proxy.Config{
		Rules: job.Artifact.Run.Egress, Added: run.addedRules(), Vault: run.vault, Log: log, Network: proxy.HostNetwork(),
	})
	if err != nil {
		return nil, err
	}
	if gate != nil {
		go gate.Serve(p.ServeProxy)
		for i, e := range work.Start.Env {
			work.Start.Env[i] = strings.Replace(e, "=http://"+inside.ProxyAddress, "=http://"+gate.Authority(), 1)
		}
	}
	work.Egress, work.KeepFresh = p, run.vault.KeepFresh
	work.Start.Roots, work.Start.Secrets = append(proxy.HostRoots(os.Getenv), p.Certificate()...), run.vault.Files()
	for _, secret := range run.vault.Env() {
		name, _, _ := strings.Cut(secret, "=")
		work.Start.Env = append(slices.DeleteFunc(work.Start.Env, func(e string) bool { return strings.HasPrefix(e, name+"=") }), secret)
	}
	return func() {
		p.Close()
		log.Close()
	}, nil
}

// added is the rules that the user has allowed a run since it began.
type added struct {
	Version int           `json:"version"`
	Rules   egress.Policy `json:"rules"`
}

func (run *Run) readAdded() (added, error) {
	a, err := fsutil.ReadJSON[added](run.path(addedFile), recordVersion, 16<<20)
	if errors.Is(err, fs.ErrNotExist) {
		return added{Version: recordVersion}, nil
	}
	return a, err
}

// addedRules returns a function that follows the file which [Runner.Allow] writes.
func (run *Run) addedRules() func() egress.Policy {
	var mu sync.Mutex
	var seen fsutil.Stamp
	var rules egress.Policy
	return func() egress.Policy {
		mu.Lock()
		defer mu.Unlock()
		if info, err := os.Stat(run.path(addedFile)); err == nil && fsutil.StampOf(info) != seen {
			a, _ := run.readAdded() // one that cannot be read adds nothing
			seen, rules = fsutil.StampOf(info), a.Rules
		}
		return rules
	}
}

// Allow adds a rule, which the user has approved, to the running sandboxes of the spec at a real path. It returns their names.
func (r *Runner) Allow(ctx context.Context, spec string, rule egress.Rule) (names []string, err error) {
	all, err := r.lockWorkspace(ctx, lockFile, (*flock.Flock).TryLockContext)
	if err != nil {
		return nil, err
	}
	defer all.Close()
	runs, err := r.List()
	for _, run := range runs {
		if !run.live() || string(run.record.Spec) != spec {
			continue
		}
		a, err := run.readAdded()
		if a.Rules = append(a.Rules, rule); err == nil {
			err = fsutil.WriteJSON(run.path(addedFile), a, 0o600)
		}
		if err != nil {
			return names, fmt.Errorf("cannot tell run %s: %w", run.record.Name, err)
		}
		names = append(names, run.record.Name)
	}
	return names, err
}

func (run *Run) live() bool { return run.record.State == Preparing || run.record.State == Running }

// Log passes each of the run's network decisions to use, in the order in which
// they were logged. With follow, it goes on until the run ends.
func (run *Run) Log(ctx context.Context, follow bool, use func(audit.Entry) error) error {
	return audit.Read(ctx, run.path(logFile), func() bool {
		if follow {
			Recover(ctx, run.runner.notify) // its runner may have been killed
		}
		return follow && run.load() == nil && run.live()
	}, use)
}
