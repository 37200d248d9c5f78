package supervise

import (
	"context"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/debug"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/base/treepath"
	"github.com/agentspec/agentspec/internal/wire/stage"
	"github.com/agentspec/agentspec/runner/internal/cache"
	"github.com/agentspec/agentspec/runner/internal/state"
	"github.com/agentspec/agentspec/runner/internal/store"
	"github.com/agentspec/agentspec/runner/internal/volume"
	"github.com/agentspec/agentspec/runner/internal/workspace"
)

// treeOf returns the tree that a volume is the copy of, or nil.
func (r *run) treeOf(v artifact.Volume) *trackedTree {
	if v.Kind == artifact.WorkspaceVolume {
		return r.trees[0]
	}
	for _, t := range r.trees[1:] {
		if t.VolumeDir == v.Dir {
			return t
		}
	}
	return nil
}

// providePart gives the sandbox its copy of a mount, and the run the part that records it.
func (r *run) providePart(ctx context.Context, b *box, v artifact.Volume) (err error) {
	source := b.Host.MountSources[v.Source]
	if t := r.treeOf(v); t != nil {
		if string(t.Tree) != source {
			return advice.Errorf("drop that first:  agentspec discard "+t.Name, "at %s, this run has a copy of %s", v.Path, t.Tree)
		}
		t.Vault = r.vault
		t.baseline, err = workspace.Load(t.Store())
		return err
	}
	repo, err := git.Discover(ctx, source)
	if err != nil {
		return err
	}
	// A part that was discarded has left its files.
	dir := string(b.VolumeDir(v))
	if err := fsutil.RemoveAll(dir); err != nil {
		return err
	}
	if err := fsutil.RemoveAll(dir + stage.LayersSuffix); err != nil {
		return err
	}
	part, lock, err := r.record.CreatePart(ctx, v, source)
	if err != nil {
		return err
	}
	r.closeLater(lock)
	t := r.track(part)
	t.Vault = r.vault
	return r.provideTree(ctx, t, repo, plan.Workspace{}, "")
}

// provideTree gives a new run, or a part of one, its view of the user's files. A revision takes the place of the work tree.
func (r *run) provideTree(ctx context.Context, t *trackedTree, repo git.Repo, spec plan.Workspace, revision string) error {
	w := t.TreeWorkspace()
	src := workspace.Source{Dir: w.Path, Repo: repo, Spec: spec, Way: r.workspaceWay(ctx)}
	src.Snapshots = cache.SnapshotsDir(w)
	src.Spares = cache.SparesDir(w)
	src.Histories = cache.HistoriesDir(w)
	var side errgroup.Group
	defer func() { _ = side.Wait() }()
	side.Go(func() (err error) {
		t.Watched, err = watchedFiles(ctx, w.Path, repo, specFiles(r.workspace().Path, r.job))
		return err
	})
	scratch := t.Path("checkout")
	defer func() { _ = fsutil.RemoveAll(scratch) }()
	switch {
	case r.fork != nil && !t.IsPart():
		var err error
		src, err = src.ForkOf(ctx, r.fork.Parent(), scratch)
		if err != nil {
			return err
		}
	case revision != "":
		checkout, err := workspace.CheckOut(ctx, w.Path, repo, revision, scratch)
		if err != nil {
			return err
		}
		src.Checkout = checkout
		t.Head = checkout.Commit
	case repo.Top != "":
		side.Go(func() error {
			t.Head = headOf(ctx, repo)
			t.OnBranch = repo.Branch(ctx)
			return nil
		})
	}
	baseline, err := copyTree(ctx, w, src, t.Volume(), t.Store())
	if err != nil {
		return err
	}
	if err := side.Wait(); err != nil {
		return err
	}
	t.baseline = baseline
	if baseline.FromSpare() {
		r.restockSoon(ctx, src)
	}
	t.Watched.AddLinks(w.Path, baseline.Links())
	if prefix, below := strings.CutPrefix(w.Path, repo.Top+"/"); below && repo.Top != "" {
		t.Prefix = treepath.Path(prefix + "/")
	}
	t.Origin = baseline.Commit
	t.Baseline = baseline.Commit
	t.Applied = baseline.Commit
	t.Seen = baseline.Commit
	return nil
}

// restockDelay lets the sandbox start before the disk gets busy again.
const restockDelay = time.Second

// restockSoon has a spare copy made for the next run, after a delay or at the end of this one.
func (r *run) restockSoon(ctx context.Context, src workspace.Source) {
	restock := sync.OnceFunc(func() {
		if err := src.Restock(ctx); err != nil {
			debug.Decide(ctx, "no spare copy is made", "error", err)
		}
	})
	timer := time.AfterFunc(restockDelay, restock)
	r.onClose(func() {
		timer.Stop()
		restock()
	})
}

// headOf returns the user's current commit, or "" if there is none yet.
func headOf(ctx context.Context, repo git.Repo) string {
	head, _ := repo.User().Line(ctx, "rev-parse", "--quiet", "--verify", "HEAD")
	return head
}

// copyTree fills dir from src, while no apply writes to the workspace w.
func copyTree(
	ctx context.Context, w state.Workspace, src workspace.Source, dir volume.Dir, objects store.Store,
) (*workspace.Baseline, error) {
	lock, err := w.LockTree(ctx, fsutil.LockShared)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	baseline, err := workspace.Provide(ctx, src, dir, objects)
	if err != nil {
		return nil, err
	}
	if baseline.Len() == 0 {
		w.Tellf("the sandbox's workspace is empty: every file in %s is ignored or excluded", w.Path)
	}
	if len(baseline.TrackedIgnored) > 0 {
		w.Tellf("copied although an ignore rule matches, since git tracks it (workspace.exclude keeps it out): %s",
			text.Some(baseline.TrackedIgnored))
	}
	if h := baseline.History; h != nil && h.Missing > 0 {
		w.Tellf("this is a partial clone, and agentspec fetches nothing into it, so the sandbox's history lacks %s: "+
			"git blame, git log -p or a rebase may fail there. To have all of it, first run  git fetch --refetch --no-filter",
			text.Count(h.Missing, "object"))
	}
	return baseline, nil
}
