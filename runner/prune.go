package runner

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/wire/stage"
	"github.com/agentspec/agentspec/runner/internal/pool"
)

// What is dropped without being asked for, once a day.
const (
	unusedFor    = 14 * 24 * time.Hour
	maxKeptBytes = 20 << 30
	pruneEvery   = 24 * time.Hour
)

const tidyEvery = 60 // seconds

// A Pruning says what to drop. Runs that are going on, or that hold unapplied changes, are never dropped, nor is what they lie on.
type Pruning struct {
	UnusedFor time.Duration // images, snapshots and caches that have been so for longer go; so do finished runs
	MaxBytes  int64         // of the others, the least recently used go until the rest fit
	Runs      bool          // this workspace's finished runs go whatever their age
}

// DefaultPruning returns what happens by itself.
func DefaultPruning() Pruning { return Pruning{UnusedFor: unusedFor, MaxBytes: maxKeptBytes} }

// Pruned counts what was dropped.
type Pruned struct {
	Runs      int // that had nothing left to apply
	Images    int // and agents' packages
	Snapshots int // of workspaces
	Caches    int // and results of prepare
}

// A keepsake is something that can be made again.
type keepsake struct {
	dir     string
	lastUse time.Time
	count   *int
	drop    func() (bool, error)
}

// Prune drops what is no longer needed, in all workspaces.
func (r *Runner) Prune(ctx context.Context, how Pruning) (Pruned, error) {
	var done Pruned
	var all []keepsake
	var errs []error
	all = append(all, r.packages(&done.Images)...)
	workspaces, _ := filepath.Glob(filepath.Join(fsutil.QuoteGlob(r.dirs.State), "workspaces", "*"))
	for _, dir := range workspaces {
		other := &Runner{dirs: r.dirs, notify: orSilent(nil), state: dir}
		done.Runs += other.forget(0, func(run *Run) bool {
			return how.Runs && dir == r.dir() && !run.record.holdsMore() || time.Since(run.record.Ended) > how.UnusedFor
		})
		pools, _ := filepath.Glob(filepath.Join(fsutil.QuoteGlob(dir), cachesDir, "*"))
		for i, poolDir := range append([]string{filepath.Join(dir, snapshotsDir)}, pools...) {
			count := &done.Caches
			if i == 0 {
				count = &done.Snapshots
			}
			k, err := poolKeepsake(ctx, poolDir, count)
			errs = append(errs, err)
			if !k.lastUse.IsZero() {
				all = append(all, k)
			}
		}
		layers, _ := filepath.Glob(filepath.Join(fsutil.QuoteGlob(dir), preparedDir, "*"))
		for _, layer := range layers {
			if info, err := os.Stat(layer); err == nil {
				all = append(all, keepsake{layer, info.ModTime(), &done.Caches, func() (bool, error) { return true, os.RemoveAll(layer) }})
			}
		}
	}
	below, _ := filepath.Glob(filepath.Join(fsutil.QuoteGlob(r.dirs.State), "workspaces/*/runs/*", sandboxDir, "*"+stage.LayersSuffix, stage.Lower+"0"))
	for _, e := range r.images().Entries() {
		if !slices.ContainsFunc(below, func(link string) bool { return fsutil.Within(fsutil.RealPath(link), fsutil.RealPath(e.Dir)) }) {
			all = append(all, keepsake{e.Dir, e.LastUse, &done.Images, e.Remove})
		}
	}
	slices.SortFunc(all, func(a, b keepsake) int { return b.lastUse.Compare(a.lastUse) })
	var kept int64
	seen := map[uint64]bool{}
	for _, k := range all {
		if time.Since(k.lastUse) <= how.UnusedFor && kept <= how.MaxBytes {
			kept += diskUse(ctx, k.dir, seen)
		}
		if ctx.Err() == nil && (time.Since(k.lastUse) > how.UnusedFor || kept > how.MaxBytes) {
			dropped, err := k.drop()
			if errs = append(errs, err); dropped {
				*k.count++
			}
		}
	}
	return done, errors.Join(append(errs, ctx.Err())...)
}

func poolKeepsake(ctx context.Context, dir string, count *int) (keepsake, error) {
	if _, err := os.Stat(dir); err != nil {
		return keepsake{}, nil //nolint:nilerr // there is none
	}
	p, err := pool.Open(ctx, dir)
	if err != nil {
		return keepsake{}, err
	}
	return keepsake{dir, p.LastUse(), count, func() (bool, error) {
		p, err := pool.Open(ctx, dir)
		if err != nil {
			return false, err
		}
		p.Forget()
		return true, p.Sweep()
	}}, p.Sweep()
}

// diskUse counts a file that has several names once.
func diskUse(ctx context.Context, dir string, seen map[uint64]bool) (total int64) {
	_ = filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if st, ok := statOf(info, err); ok && !seen[st.Ino] {
			if total += st.Blocks * 512; st.Nlink > 1 {
				seen[st.Ino] = true
			}
		}
		return ctx.Err()
	})
	return total
}

func statOf(info fs.FileInfo, err error) (*syscall.Stat_t, bool) {
	if err != nil {
		return nil, false
	}
	st, ok := info.Sys().(*syscall.Stat_t)
	return st, ok
}

// holdsMore reports whether a run's files may hold work that is not among its changes.
func (rec *record) holdsMore() bool { return rec.MayHoldWork || rec.OtherRefs }

// forget drops the runs that have nothing left to apply and that old agrees to, but for the latest few. It returns how many.
func (r *Runner) forget(keep int, old func(*Run) bool) (dropped int) {
	runs, _ := r.List()
	needed := map[string]bool{}
	for _, run := range runs {
		if state := run.record.State; state != Unchanged && state != Applied {
			needed[run.record.Name], needed[run.record.Owner] = true, true
		}
	}
	runs = slices.DeleteFunc(runs, func(run *Run) bool { return needed[run.record.Name] || !old(run) })
	slices.SortStableFunc(runs, func(a, b *Run) int { return a.record.Ended.Compare(b.record.Ended) })
	for _, run := range runs[:max(0, len(runs)-keep)] {
		l := flock.New(run.path(lockFile))
		if ok, _ := l.TryLock(); ok {
			if run.load() == nil && (run.record.State == Unchanged || run.record.State == Applied) && run.remove() == nil {
				dropped++
			}
			l.Close()
		}
	}
	return dropped
}

// tidy is done while a sandbox starts and runs. What fails is tried again by the next run.
func (r *Runner) tidy(ctx context.Context) {
	// It reads every run, so a Runner that starts many does it only now and then.
	if r.tidied == nil {
		return
	}
	if last, now := r.tidied.Load(), time.Now().Unix(); now-last < tidyEvery || !r.tidied.CompareAndSwap(last, now) {
		return
	}
	r.forget(keptRuns-1, func(run *Run) bool { return !run.record.Kept && !run.record.holdsMore() })
	_, _ = poolKeepsake(ctx, filepath.Join(r.dir(), snapshotsDir), nil)
	stamp := filepath.Join(r.dirs.State, "pruned")
	info, err := os.Stat(stamp)
	if err == nil && time.Since(info.ModTime()) < pruneEvery {
		return
	}
	if os.WriteFile(stamp, []byte(time.Now().Format(time.RFC3339)), 0o600) == nil && err == nil {
		_, _ = r.Prune(ctx, DefaultPruning())
	}
}
