package cache

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/agentspec/agentspec/internal/base/debug"
	"github.com/agentspec/agentspec/internal/base/dirs"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/imagebuild"
	"github.com/agentspec/agentspec/internal/wire/stage"
	"github.com/agentspec/agentspec/runner/internal/pool"
	"github.com/agentspec/agentspec/runner/internal/state"
)

// What is dropped without being asked for, once a day.
const (
	UnusedFor  = 14 * 24 * time.Hour
	MaxBytes   = 20 << 30
	pruneEvery = 24 * time.Hour
)

// A Pruning says what to drop. The type of that name in package runner describes the fields.
type Pruning struct {
	UnusedFor time.Duration
	MaxBytes  int64
	Runs      bool
}

// Pruned counts what was dropped.
type Pruned struct {
	Runs, Images, Snapshots, Caches int
	Kept                            []*state.Run // These would have gone, but may hold the only copy of work that was applied.
}

// An entry is something on disk that can be made again.
type entry struct {
	dir     string
	lastUse time.Time
	count   *int // of the entries of its kind that were dropped
	drop    func() (bool, error)
}

// Prune drops what is no longer needed, in all workspaces. how.Runs is about the runs of current.
func Prune(ctx context.Context, current state.Workspace, how Pruning) (Pruned, error) {
	defer debug.Stage(ctx, "prune")()
	var done Pruned
	var all []entry
	var errs []error
	for _, p := range imagebuild.Packages(current.Dirs.Cache) {
		all = append(all, entry{p.Dir, p.LastUse, &done.Images, p.Remove})
	}
	for _, dir := range glob(current.Dirs.State, "workspaces/*") {
		w := state.Workspace{Dir: dir, Dirs: current.Dirs}
		dropped, kept := dropRuns(ctx, w, 0, func(run *state.Run) bool {
			asked := how.Runs && dir == current.Dir && !run.MayHoldMore()
			return asked || time.Since(run.Ended) > how.UnusedFor
		})
		done.Runs += dropped
		done.Kept = append(done.Kept, kept...)
		entries, err := workspaceEntries(ctx, w, &done)
		all = append(all, entries...)
		errs = append(errs, err)
	}
	all = append(all, imageEntries(current.Dirs, &done.Images)...)
	all = append(all, answerEntries(current.Dirs)...)
	errs = append(errs, dropOldest(ctx, all, how))
	return done, errors.Join(append(errs, ctx.Err())...)
}

func glob(dir, pattern string) []string {
	matches, _ := filepath.Glob(filepath.Join(fsutil.QuoteGlob(dir), pattern)) // The patterns are well formed.
	return matches
}

// workspaceEntries lists the snapshots, the caches and the results of prepare that a workspace has.
func workspaceEntries(ctx context.Context, w state.Workspace, done *Pruned) ([]entry, error) {
	var all []entry
	var errs []error
	addPool := func(dir string, count *int) {
		lastUse, err := sweepPool(ctx, dir)
		errs = append(errs, err)
		if !lastUse.IsZero() {
			all = append(all, entry{dir, lastUse, count, func() (bool, error) { return dropPool(ctx, dir) }})
		}
	}
	addPool(SparesDir(w), new(int)) // The user is told only of the snapshot that it is a copy of.
	addPool(SnapshotsDir(w), &done.Snapshots)
	addPool(HistoriesDir(w), &done.Snapshots)
	for _, dir := range glob(w.Dir, cachesDir+"/*") {
		addPool(dir, &done.Caches)
	}
	for _, file := range glob(w.Dir, preparedDir+"/*") {
		if info, err := os.Stat(file); err == nil {
			all = append(all, entry{file, info.ModTime(), &done.Caches, func() (bool, error) { return true, os.RemoveAll(file) }})
		}
	}
	return all, errors.Join(errs...)
}

// imageEntries lists the images that no stored run's overlay lies on.
func imageEntries(d dirs.Dirs, count *int) []entry {
	lowers := glob(d.State, filepath.Join("workspaces/*/runs/*", state.MainSandboxDir, "*"+stage.LayersSuffix, stage.Lower+"0"))
	var all []entry
	for _, e := range imagebuild.Images(d.Cache).Entries() {
		liesInImage := func(link string) bool { return fsutil.Within(fsutil.RealPath(link), fsutil.RealPath(e.Dir)) }
		if !slices.ContainsFunc(lowers, liesInImage) {
			all = append(all, entry{e.Dir, e.LastUse, count, e.Remove})
		}
	}
	return all
}

// answerEntries lists what registries said of the images of containers. The user is not told how many are dropped.
func answerEntries(d dirs.Dirs) (all []entry) {
	for _, a := range imagebuild.Images(d.Cache).Answers() {
		all = append(all, entry{a.Path, a.LastUse, new(int), func() (bool, error) { return true, os.RemoveAll(a.Path) }})
	}
	return all
}

// dropOldest drops the entries that are too old, and the least recently used of the rest until they fit.
func dropOldest(ctx context.Context, all []entry, how Pruning) error {
	slices.SortFunc(all, func(a, b entry) int { return b.lastUse.Compare(a.lastUse) })
	var errs []error
	var total int64
	seen := map[uint64]bool{}
	for _, e := range all {
		tooOld := time.Since(e.lastUse) > how.UnusedFor
		if !tooOld && total <= how.MaxBytes {
			total += diskUse(ctx, e.dir, seen)
		}
		if ctx.Err() != nil || !tooOld && total <= how.MaxBytes {
			continue
		}
		dropped, err := e.drop()
		errs = append(errs, err)
		if dropped {
			*e.count++
		}
	}
	return errors.Join(errs...)
}

// sweepPool deletes what no one needs of a pool, and returns when it was last used. That is zero if there is no pool.
func sweepPool(ctx context.Context, dir string) (time.Time, error) {
	if _, err := os.Stat(dir); err != nil {
		return time.Time{}, nil //nolint:nilerr // There is none.
	}
	p, err := pool.Open(ctx, dir)
	if err != nil {
		return time.Time{}, err
	}
	lastUse := p.LastUse()
	return lastUse, p.Sweep()
}

func dropPool(ctx context.Context, dir string) (bool, error) {
	p, err := pool.Open(ctx, dir)
	if err != nil {
		return false, err
	}
	p.Forget()
	return true, p.Sweep()
}

// diskUse counts a file that has several names once.
func diskUse(ctx context.Context, dir string, seen map[uint64]bool) (total int64) {
	_ = filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err != nil {
			return ctx.Err()
		}
		if st, ok := info.Sys().(*syscall.Stat_t); ok && !seen[st.Ino] {
			total += st.Blocks * 512
			if st.Nlink > 1 {
				seen[st.Ino] = true
			}
		}
		return ctx.Err()
	})
	return total
}

// A Tidier drops old runs and, once a day, prunes. Several goroutines may use it at once.
type Tidier struct {
	last atomic.Int64 // when it last did, in Unix seconds
}

// Tidy is called while a sandbox starts and runs. What fails is tried again by a later run.
func (t *Tidier) Tidy(ctx context.Context, w state.Workspace) {
	// It reads every run, so a process that starts many does it only now and then.
	const everySeconds = 60
	last := t.last.Load()
	now := time.Now().Unix()
	if now-last < everySeconds {
		return
	}
	if won := t.last.CompareAndSwap(last, now); !won {
		return
	}
	dropOldRuns(ctx, w)
	_, _ = sweepPool(ctx, SnapshotsDir(w))

	stamp := filepath.Join(w.Dirs.State, "pruned")
	info, err := os.Stat(stamp)
	firstRun := err != nil
	if !firstRun && time.Since(info.ModTime()) < pruneEvery {
		return
	}
	err = os.WriteFile(stamp, []byte(time.Now().Format(time.RFC3339)), 0o600)
	if err == nil && !firstRun {
		_, _ = Prune(ctx, w, Pruning{UnusedFor: UnusedFor, MaxBytes: MaxBytes})
	}
}
