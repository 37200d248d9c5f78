package runner

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/fsutil"
	"github.com/agentspec/agentspec/runner/internal/pool"
	"github.com/agentspec/agentspec/runner/internal/volume"
)

// What is kept for a workspace besides its runs.
const (
	snapshotsDir = "snapshots"
	cachesDir    = "caches"   // a pool for each
	preparedDir  = "prepared" // a layer for each set of inputs
	cacheTree    = "tree"
)

// keptVersion is the format of caches and of the layers of setup and prepare. They hold no metadata, so it
// goes into their names: a release never finds those of another format, and makes its own.
const keptVersion = 1

// provideCache gives the run a view of a cache as it was last kept, or else as the image has it.
func (s *supervisor) provideCache(ctx context.Context, v artifact.Volume) error {
	name := fmt.Sprintf("%.10x", sha256.Sum256(fmt.Appendf(nil, "%d %q %q %s", keptVersion, v.Path, s.job.artifact.Run.Image.Ref, s.host.Platform)))
	if s.record.Caches == nil {
		s.record.Caches = map[string]string{}
	}
	s.record.Caches[v.Dir] = name
	p, err := pool.Open(ctx, filepath.Join(s.runner.dir(), cachesDir, name))
	if err != nil {
		return err
	}
	defer p.Close()
	if p.Latest() == "" {
		s.coldCaches = true
		return s.dirOf(v).Fill(s.inImage(v.Path), s.mayOverlay)
	}
	return errors.Join(s.dirOf(v).Fill(filepath.Join(p.Latest(), cacheTree), s.mayOverlay), p.Use(p.Latest(), s.sandboxDir()))
}

// keepCaches makes the run's views what later runs start from. Nothing may be running in its sandbox.
func (run *Run) keepCaches(ctx context.Context) error {
	for dir, name := range run.record.Caches {
		view := volume.Dir(filepath.Join(run.sandboxDir(), dir))
		if fsutil.RealPath(string(view)) != string(view) {
			continue
		}
		p, err := pool.Open(ctx, filepath.Join(run.runner.dir(), cachesDir, name))
		if err != nil {
			return err
		}
		if p.Latest() == "" || !view.Untouched() {
			var entry string
			if entry, err = p.Add(); err == nil {
				err = view.CopyTo(filepath.Join(entry, cacheTree))
			}
			if err == nil {
				if err = fsutil.SyncFS(entry); err == nil {
					err = p.Publish(entry)
				}
			}
		}
		if err := errors.Join(err, p.Sweep()); err != nil {
			return err
		}
	}
	return nil
}

// keepApplied keeps the caches of a run that has ended, and whose changes the user has taken. It reports whether there were any to keep.
func (run *Run) keepApplied(ctx context.Context) bool {
	if rec := run.record; len(rec.Caches) == 0 || rec.CachesKept || rec.Unprepared || run.live() {
		return false
	}
	if err := run.keepCaches(ctx); err != nil {
		run.runner.notifyf("the caches of run %s are not kept: %v", run.record.Name, err)
		return false
	}
	// Its views need not hold what was fetched for other inputs.
	layers, _ := filepath.Glob(filepath.Join(fsutil.QuoteGlob(run.runner.dir()), preparedDir, "*"))
	own, _ := os.Stat(run.path(preparedFile))
	for _, layer := range layers {
		if info, _ := os.Stat(layer); !os.SameFile(info, own) {
			_ = os.Remove(layer)
		}
	}
	run.record.CachesKept = true
	return true
}
