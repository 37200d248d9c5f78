// Package workspace gives a sandbox its private view of the user's files, and
// records what became of them.
//
// [Provide] makes the view and a [Baseline]; [Baseline.Record] compares the two.
// The view is made in one of three ways, which [Way] lists. What follows them reads only the store.
package workspace

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/internal/base/treepath"
	"github.com/agentspec/agentspec/runner/internal/history"
	"github.com/agentspec/agentspec/runner/internal/pool"
	"github.com/agentspec/agentspec/runner/internal/store"
	"github.com/agentspec/agentspec/runner/internal/volume"
)

// A Source is the real workspace and what the spec says of it.
type Source struct {
	Dir      string // Dir has no symlinks in it.
	Repo     git.Repo
	Spec     plan.Workspace
	Checkout *Checkout // If Checkout is set, its files are taken in place of the work tree's.

	// Snapshots and Spares are the directories of two pools.
	Snapshots, Spares string
	// Way is told whether the workspace is large, and chooses how to provide it. Without it, the files are copied.
	Way func(large bool) Way

	// Histories is the directory of the pool in which the packs of the history are kept, if they are.
	Histories string

	parent *Parent // See [Source.ForkOf].
}

// A Way is how a sandbox gets its files.
type Way string

// The ways. Only on an overlay does rename(2) of a directory that was there at the start fail, as it does across devices.
const (
	Copy    Way = "copy"    // The user's files are copied.
	Spare   Way = "spare"   // A copy that was made in advance is brought up to date from a snapshot.
	Overlay Way = "overlay" // The sandbox writes to a layer above a snapshot.
)

func (s Source) way(files []file) Way {
	onSnapshot := s.Checkout == nil || s.parent != nil
	if s.Way == nil || !onSnapshot {
		return Copy
	}
	return s.Way(isLarge(files))
}

func (s Source) files() string {
	if s.Checkout != nil {
		return s.Checkout.dir
	}
	return s.Dir
}

const baselineVersion = 1

// A Baseline is the workspace as the sandbox received it.
type Baseline struct {
	Version int
	Commit  store.OID
	Branch  string    // Branch is the branch of the sandbox's own repository. It is empty if HEAD is detached.
	Tip     store.OID // Tip is the commit at which HEAD starts.
	History *History  `json:",omitempty"` // History is nil without that grant, and in a run of the first release.
	Cutoff  int64     // A copied file whose stamp is this recent could change and keep the stamp.
	Rules   []Rules
	Exclude Rules
	Mounted []string // These are mount points, and not the workspace's own files. The caller sets them.
	Synced  pathSet  // Synced holds what [Baseline.Sync] has noted.
	Listed  string   // Listed is the path of the manifest, relative to the store.
	// Snapshot is the path of the snapshot that the files came from, if they did, relative to the store.
	// The first release recorded only the path of its manifest.
	Snapshot string `json:",omitempty"`

	TrackedIgnored []string        // The sandbox got these files although an ignore rule matches them.
	Included       []treepath.Path `json:",omitempty"` // The sandbox got these ignored files by a grant. They are never recorded.

	manifest *manifest
	assumed  map[string]store.Entry
}

// attempts is how often a workspace is listed and copied while the user's changes get in the way.
const attempts = 5

// Provide fills dir, which must not exist, with the files that git tracks or does
// not ignore and a fresh .git, and makes a store that has the same bytes as a commit.
func Provide(ctx context.Context, src Source, dir volume.Dir, s store.Store) (b *Baseline, err error) {
	if err := s.Create(src.Repo.ObjectFormat); err != nil {
		return nil, err
	}
	for range attempts {
		var refs *history.Selection
		refs, err = selectHistory(ctx, src)
		if err != nil {
			return nil, err
		}
		var files []file
		b, files, err = list(ctx, src, s)
		if err != nil {
			return nil, err
		}
		switch src.way(files) {
		case Overlay:
			err = b.layer(ctx, src, refs, files, dir, s)
		case Spare:
			err = b.copySnapshot(ctx, src, refs, files, string(dir), s)
		default:
			err = b.copy(ctx, src, refs, files, string(dir), s)
		}
		if !errors.Is(err, errFileChanged) {
			return b, err
		}
		if err := fsutil.RemoveAll(string(dir)); err != nil {
			return nil, err
		}
		if err := os.RemoveAll(string(s)); err != nil {
			return nil, err
		}
		if err := s.Create(src.Repo.ObjectFormat); err != nil {
			return nil, err
		}
	}
	return nil, advice.Wrap(err, "stop what is writing there, or have git ignore it")
}

// borrowSnapshot makes b that of a snapshot with these files, whose objects the store borrows. It returns the snapshot's entry.
func (b *Baseline) borrowSnapshot(ctx context.Context, src Source, files []file, s store.Store) (string, error) {
	p, err := pool.Open(ctx, src.Snapshots)
	if err != nil {
		return "", err
	}
	defer p.Close()
	entry, m, err := snapshot(ctx, p, src, files)
	if err != nil {
		p.Forget() // The latest snapshot may be the cause.
		return "", errors.Join(err, p.Sweep())
	}
	b.manifest = m
	b.Commit = m.Commit
	b.Snapshot, err = filepath.Rel(string(s), entry)
	if err != nil {
		return "", err
	}
	if err := p.Use(entry, string(s)); err != nil {
		return "", err
	}
	return entry, s.Borrow(filepath.Join(entry, treeDir, ".git", "objects"))
}

func (b *Baseline) layer(ctx context.Context, src Source, refs *history.Selection, files []file, dir volume.Dir, s store.Store) error {
	entry, err := b.borrowSnapshot(ctx, src, files, s)
	if err != nil {
		return err
	}
	b.Tip = b.Commit
	b.Branch = defaultBranch
	b.Listed = filepath.Join(b.Snapshot, manifestFile)
	layers := []string{filepath.Join(entry, treeDir), filepath.Join(src.Snapshots, b.manifest.Base, treeDir)}
	if refs == nil {
		return dir.Layer(layers...)
	}
	if err := dir.Layer(append(layers, historyTree(s))...); err != nil {
		return err
	}
	gitDir := filepath.Join(dir.Top(), ".git")
	if err := b.addHistory(ctx, src, refs, gitDir, s); err != nil {
		return err
	}
	// The snapshot's own branch would show through, unless the history has something in its place.
	if err := volume.Whiteout(filepath.Join(gitDir, defaultRef)); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

func (b *Baseline) copy(ctx context.Context, src Source, refs *history.Selection, files []file, dir string, s store.Store) error {
	gitDir := filepath.Join(dir, ".git")
	b.manifest = newManifest(files, src.Repo.ObjectFormat)
	if err := initRepository(gitDir, src.Repo.ObjectFormat, defaultBranch, ""); err != nil {
		return err
	}
	build := &build{manifest: b.manifest, from: src.files(), to: dir, packs: packDir(string(s)), restamp: true}
	if src.parent != nil {
		build.sameAs = src.parent.header()
	}
	if err := build.run(ctx); err != nil {
		return err
	}
	if err := build.commit(filepath.Join(gitDir, "index")); err != nil {
		return err
	}
	b.Commit = build.Commit
	if err := copyPacks(gitDir, s); err != nil {
		return err
	}
	return b.finishCopy(ctx, src, refs, dir, s)
}

// finishCopy gives a copy, which has its files, packs and index, the refs. Then it saves the stamps of the files.
func (b *Baseline) finishCopy(ctx context.Context, src Source, refs *history.Selection, dir string, s store.Store) error {
	gitDir := filepath.Join(dir, ".git")
	b.Tip = b.Commit
	b.Branch = defaultBranch
	b.Listed = manifestFile
	if refs == nil {
		if err := setRef(gitDir, defaultRef, b.Tip); err != nil {
			return err
		}
	} else {
		if err := b.addHistory(ctx, src, refs, gitDir, s); err != nil {
			return err
		}
		if err := copyHistory(gitDir, s); err != nil {
			return err
		}
	}
	if err := b.manifest.save(filepath.Join(string(s), manifestFile)); err != nil {
		return err
	}
	// The index was written after every file, so its time is the file system's own "now".
	info, err := os.Stat(filepath.Join(gitDir, "index"))
	if err == nil && fsutil.StampsHold(dir) {
		b.Cutoff = fsutil.StampOf(info).Changed
	}
	return err
}

// FromSpare reports whether the files are a copy of a snapshot, so that the next run would gain by [Source.Restock].
func (b *Baseline) FromSpare() bool { return b.Snapshot != "" && b.Listed == manifestFile }

// Len returns the number of files.
func (b *Baseline) Len() int { return len(b.manifest.files) }

// Has reports whether the baseline has a file.
func (b *Baseline) Has(path string) bool { return b.manifest.has(path) }

// Links returns the paths of the baseline's symlinks.
func (b *Baseline) Links() (links []string) {
	for i := range b.manifest.files {
		if f := &b.manifest.files[i]; f.mode&fs.ModeSymlink != 0 {
			links = append(links, f.path)
		}
	}
	return links
}

const baselineFile = "baseline.json"

// Save writes b beside its commit, so that another process can record the run if this one dies.
func (b *Baseline) Save(s store.Store) error {
	data, err := json.Marshal(b)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(string(s), baselineFile), data, 0o600)
}

// Load reads what [Baseline.Save] wrote.
func Load(s store.Store) (*Baseline, error) {
	b, err := fsutil.ReadJSON[Baseline](filepath.Join(string(s), baselineFile), baselineVersion, 1<<30)
	if err == nil {
		b.manifest, err = loadManifest(filepath.Join(string(s), b.Listed))
	}
	return &b, err
}

// Capture commits the user's files as they are now to a store that exists.
func Capture(ctx context.Context, src Source, s store.Store) (store.OID, error) {
	_, files, err := list(ctx, src, s)
	if err != nil {
		return "", err
	}
	root, err := os.OpenRoot(src.Dir)
	if err != nil {
		return "", err
	}
	defer root.Close()
	return s.Commit(ctx, "", func(w store.Writer) error {
		for i := range files {
			if files[i].mode.IsRegular() && files[i].mode&0o400 == 0 {
				return &fs.PathError{Op: "read", Path: files[i].path, Err: fs.ErrPermission}
			}
			if err := put(w, root, files[i].path); err != nil {
				return err
			}
		}
		return nil
	})
}
