// Package cache holds what a workspace keeps from one run for the next, and drops it again: the spec's caches and the
// results of prepare. Both are named by a [Key], so that a run with fewer rights never writes what one with more reads.
package cache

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

	"github.com/opencontainers/go-digest"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/debug"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/runner/internal/pool"
	"github.com/agentspec/agentspec/runner/internal/state"
	"github.com/agentspec/agentspec/runner/internal/volume"
)

// What is kept for a workspace besides its runs.
const (
	cachesDir   = "caches"   // a pool for each
	preparedDir = "prepared" // a layer for each set of inputs
	treeDir     = "tree"     // the files of an entry of a pool
)

// SnapshotsDir returns the pool of the snapshots of a workspace's files.
func SnapshotsDir(w state.Workspace) string { return filepath.Join(w.Dir, "snapshots") }

// SparesDir returns the pool of the copy that waits for a workspace's next run.
func SparesDir(w state.Workspace) string { return filepath.Join(w.Dir, "spares") }

// HistoriesDir returns the pool of the packs of a workspace's git history.
func HistoriesDir(w state.Workspace) string { return filepath.Join(w.Dir, "histories") }

// A Key stands for the rights of a job, in the names of what is kept for later runs in its workspace.
type Key struct {
	rights   digest.Digest
	image    string
	platform plan.Platform
}

// KeyOf returns the key for an artifact as it was lowered, before any layer was added to its image.
// A later clone at the path of w gets another key.
func KeyOf(w state.Workspace, a *artifact.Artifact, mountSources map[string]string, platform plan.Platform) (Key, error) {
	clone, err := fsutil.IdentityOf(w.Path)
	if err != nil {
		return Key{}, err
	}
	parts := []any{clone, rightsOf(a.Run), mountSources, platform}
	// What a service answers shapes what the agent and prepare write.
	for _, service := range a.Services {
		parts = append(parts, rightsOf(service.Run))
	}
	return Key{rights: artifact.CacheKey(parts...), image: a.Run.Image.Ref, platform: platform}, nil
}

// From returns the key for a spec in some directory of the workspace, where the same paths name other files.
func (k Key) From(dir string) Key {
	if dir != "" {
		k.rights = artifact.CacheKey(k.rights, dir)
	}
	return k
}

// rightsOf returns all of a sandbox that bears on who could have written its files.
func rightsOf(run artifact.Run) artifact.Run {
	run = run.ForCacheKey()
	run.Command = nil          // The user can type any other.
	run.RunEnv = nil           // That command could set them itself.
	run.Limits = plan.Limits{} // A write that they cut short gives no rights.
	if run.Image.Build != nil {
		// The Dockerfile's text is what was approved, while its result differs with each file that it copies.
		run.Image.Pin = nil
	}
	return run
}

// poolName returns that of the pool in which a cache is kept.
func (k Key) poolName(v artifact.Volume) string {
	return artifact.CacheKey(k.rights, v.Path).Encoded()[:20]
}

// PreparedFile returns where w keeps what prepare wrote, for a digest of its inputs and the finished artifact a.
func (k Key) PreparedFile(w state.Workspace, inputs string, a *artifact.Artifact) string {
	parts := []any{k.rights, inputs, a.Run.Variant(k.platform), a.Target.Borrows}
	for _, service := range a.Services {
		parts = append(parts, service.Run.Variant(k.platform))
	}
	name := artifact.CacheKey(parts...)
	return filepath.Join(w.Dir, preparedDir, name.Encoded())
}

func poolDir(run *state.Run, name string) string {
	return filepath.Join(run.Workspace.Dir, cachesDir, name)
}

// Provide calls fill with the directory that holds a cache as it was last saved, and reports whether there is one.
// If there is none, it does not call fill.
func Provide(ctx context.Context, run *state.Run, k Key, v artifact.Volume, fill func(source string) error) (bool, error) {
	name := k.poolName(v)
	if run.Caches == nil {
		run.Caches = map[string]string{}
	}
	run.Caches[v.Dir] = name
	p, err := pool.Open(ctx, poolDir(run, name))
	if err != nil {
		return false, err
	}
	defer p.Close()
	if p.Latest() == "" && !run.Untrusted {
		if err := adopt(ctx, p, poolDir(run, k.firstReleaseName(v))); err != nil {
			return false, err
		}
	}
	debug.Decide(ctx, "cache", "path", v.Path, "hit", p.Latest() != "")
	if p.Latest() == "" {
		return false, nil
	}
	if err := fill(filepath.Join(p.Latest(), treeDir)); err != nil {
		return false, err
	}
	return true, p.Use(p.Latest(), run.SandboxDir())
}

// firstReleaseName returns the name of the pool that the first release kept by the path and the image alone.
func (k Key) firstReleaseName(v artifact.Volume) string {
	return fmt.Sprintf("%.10x", sha256.Sum256(fmt.Appendf(nil, "1 %q %q %s", v.Path, k.image, k.platform)))
}

// adopt moves into p the latest entry of the pool in dir, if there is one.
func adopt(ctx context.Context, p *pool.Pool, dir string) error {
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
	added, err := p.Add()
	if err != nil {
		return err
	}
	// Its files stay where they are, since a stored run may lie on them.
	if err := fsutil.LinkTree(filepath.Join(added, treeDir), filepath.Join(old.Latest(), treeDir)); err != nil {
		return err
	}
	if err := p.Publish(added); err != nil {
		return err
	}
	old.Forget()
	return nil
}

// DisownChanged makes sure that a resumed run saves no cache for a spec other than the one that it now has.
func DisownChanged(run *state.Run, k Key, volumes []artifact.Volume) {
	maps.DeleteFunc(run.Caches, func(dir, name string) bool {
		return !slices.ContainsFunc(volumes, func(v artifact.Volume) bool { return v.Dir == dir && k.poolName(v) == name })
	})
}

// Save makes the run's views of its caches what later runs start from. Nothing may be running in its sandbox.
func Save(ctx context.Context, run *state.Run) error {
	for dir, name := range run.Caches {
		view := volume.Dir(filepath.Join(run.SandboxDir(), dir))
		if fsutil.RealPath(string(view)) != string(view) { // The agent has put a symlink in its way.
			continue
		}
		p, err := pool.Open(ctx, poolDir(run, name))
		if err != nil {
			return err
		}
		if p.Latest() == "" || !view.Untouched() {
			err = publish(p, view)
		}
		sweepErr := p.Sweep()
		if err != nil || sweepErr != nil {
			return errors.Join(err, sweepErr)
		}
	}
	return nil
}

func publish(p *pool.Pool, view volume.Dir) error {
	added, err := p.Add()
	if err != nil {
		return err
	}
	if err := view.CopyTo(filepath.Join(added, treeDir)); err != nil {
		return err
	}
	if err := fsutil.SyncFS(added); err != nil {
		return err
	}
	return p.Publish(added)
}

// SaveApplied saves the caches of a run that has ended and whose changes the user has taken.
// It reports whether it did. The caller saves the record.
func SaveApplied(ctx context.Context, run *state.Run) bool {
	if len(run.Caches) == 0 || run.CachesSaved || run.State.Live() {
		return false
	}
	if run.Unprepared || run.Untrusted || run.SecretPrepare || run.WasWidened() {
		return false
	}
	if err := Save(ctx, run); err != nil {
		run.Workspace.Tellf("the caches of run %s are not kept: %v", run.Name, err)
		return false
	}
	// A result of prepare counts on what prepare put into the caches. These caches are sure to hold that only for this run's.
	own, _ := os.Stat(run.Path(state.PreparedFile))
	for _, file := range glob(run.Workspace.Dir, preparedDir+"/*") {
		if info, _ := os.Stat(file); !os.SameFile(info, own) {
			_ = os.Remove(file)
		}
	}
	run.CachesSaved = true
	return true
}

// Withdraw makes later runs start without the caches that a run has saved, and without the results of prepare,
// which count on them. The caller saves the record.
func Withdraw(ctx context.Context, run *state.Run) error {
	for _, file := range glob(run.Workspace.Dir, preparedDir+"/*") {
		if err := os.RemoveAll(file); err != nil {
			return err
		}
	}
	for _, name := range run.Caches {
		if _, err := dropPool(ctx, poolDir(run, name)); err != nil {
			return err
		}
	}
	run.CachesSaved = false
	return nil
}
