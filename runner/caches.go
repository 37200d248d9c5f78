package runner

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/fsutil"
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

// cacheName returns that of the pool in which the job's runs keep a cache.
func (s *supervisor) cacheName(v artifact.Volume) string {
	return keyOf(workspaceKey(s.job, s.host.Platform), v.Path).Encoded()[:20]
}

// provideCache gives the run a view of a cache as it was last kept, or else as the image has it.
func (s *supervisor) provideCache(ctx context.Context, v artifact.Volume) error {
	name := s.cacheName(v)
	if s.record.Caches == nil {
		s.record.Caches = map[string]string{}
	}
	s.record.Caches[v.Dir] = name
	p, err := pool.Open(ctx, filepath.Join(s.runner.dir(), cachesDir, name))
	if err != nil {
		return err
	}
	defer p.Close()
	if p.Latest() == "" && !s.record.Foreign {
		if err := s.adoptCache(ctx, v, p); err != nil {
			return err
		}
	}
	if p.Latest() == "" {
		s.coldCaches = true
		return s.dirOf(v).Fill(s.inImage(v.Path), s.mayOverlay)
	}
	if err := s.dirOf(v).Fill(filepath.Join(p.Latest(), cacheTree), s.mayOverlay); err != nil {
		return err
	}
	return p.Use(p.Latest(), s.sandboxDir())
}

// adoptCache moves into p the cache that the first release kept by the path and the image alone, if there is one.
func (s *supervisor) adoptCache(ctx context.Context, v artifact.Volume, p *pool.Pool) error {
	name := fmt.Sprintf("%.10x", sha256.Sum256(fmt.Appendf(nil, "1 %q %q %s", v.Path, s.job.artifact.Run.Image.Ref, s.host.Platform)))
	dir := filepath.Join(s.runner.dir(), cachesDir, name)
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	old, err := pool.Open(ctx, dir)
	if err != nil {
		return err
	}
	defer old.Close()
	if old.Latest() == "" {
		return nil
	}
	entry, err := p.Add()
	if err != nil {
		return err
	}
	// Its files stay where they are, since a stored run may lie on them.
	if err := fsutil.LinkTree(filepath.Join(entry, cacheTree), filepath.Join(old.Latest(), cacheTree)); err != nil {
		return err
	}
	if err := p.Publish(entry); err != nil {
		return err
	}
	old.Forget()
	return nil
}

// disownChangedCaches makes sure that a resumed run keeps no cache for a spec other than the one that it now has.
func (s *supervisor) disownChangedCaches() {
	maps.DeleteFunc(s.record.Caches, func(dir, name string) bool {
		return !slices.ContainsFunc(s.job.artifact.Run.Volumes, func(v artifact.Volume) bool { return v.Dir == dir && s.cacheName(v) == name })
	})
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
	if rec := run.record; len(rec.Caches) == 0 || rec.CachesKept || rec.Unprepared || rec.Foreign || run.live() {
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
