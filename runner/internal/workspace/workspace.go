// Package workspace gives a sandbox its private copy of the user's files, and
// records what became of them.
//
// [Copy] makes the copy and a [Baseline]; [Baseline.Record] compares the two.
// These are the seam for any other way of providing a workspace: what follows
// them reads only the store.
package workspace

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/advice"
	"github.com/agentspec/agentspec/internal/fsutil"
	"github.com/agentspec/agentspec/internal/git"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// A Source is the real workspace and what the spec says of it.
type Source struct {
	Dir  string // a real path
	Repo git.Repo
	Spec plan.Workspace
}

// A Baseline is the copy as the sandbox received it.
type Baseline struct {
	Commit  store.OID
	Stamps  map[string]fsutil.Stamp // of each file of the copy
	Cutoff  int64                   // a stamp this recent could survive a change
	Rules   []Rules
	Exclude Rules
	Mounted []string // mount points, which are not the copy's own files; the caller sets them

	Links          []string // the files that are symlinks
	TrackedIgnored []string // copied although an ignore rule matches them
}

// Copy fills dir, which must not exist, with the files that git tracks or does
// not ignore and a fresh .git, and commits the same bytes to a new store.
func Copy(ctx context.Context, src Source, dir string, s store.Store) (*Baseline, error) {
	if err := errors.Join(s.Create(src.Repo.ObjectFormat), os.Mkdir(dir, 0o755)); err != nil {
		return nil, err
	}
	l := listing{root: src.Dir, store: s, scratch: string(s), isDir: map[string]bool{".": true}}
	if err := l.add(ctx, "", src.Repo); err != nil {
		return nil, fmt.Errorf("cannot list the workspace's files: %w", err)
	}
	b := &Baseline{
		Stamps: map[string]fsutil.Stamp{}, Rules: l.rules,
		Exclude: Rules{Global: []byte(strings.Join(src.Spec.Exclude, "\n")), IgnoreCase: l.rules[len(l.rules)-1].IgnoreCase},
	}
	exclude := matcher{Rules: b.Exclude, scratch: string(s)}
	defer exclude.close()
	slices.Sort(l.files)
	files, err := exclude.keep(ctx, slices.Compact(l.files))
	if err != nil {
		return nil, err
	}
	if len(files) > maxFiles {
		return nil, advice.Errorf("leave some out with  workspace: exclude: [...]", "the workspace has more than %d files", maxFiles)
	}
	if b.Commit, err = s.Commit(ctx, "", func(w store.Writer) error { return b.copyAll(ctx, src.Dir, dir, files, w) }); err != nil {
		return nil, err
	}
	b.TrackedIgnored = slices.DeleteFunc(l.trackedIgnored, func(p string) bool { _, copied := b.Stamps[p]; return !copied })
	if err := makeRepository(ctx, src, dir, s, b.Commit); err != nil {
		return nil, err
	}
	// The index was written after every file, so its time is the file system's own "now".
	info, err := os.Stat(filepath.Join(dir, ".git", "index"))
	if err != nil {
		return nil, err
	}
	if fsutil.StampsHold(dir) {
		b.Cutoff = fsutil.StampOf(info).Changed
	}
	return b, nil
}

// copyAll copies in parallel, and stores each file from the copy, so that the
// two agree even if the user is saving it at that moment.
func (b *Baseline) copyAll(ctx context.Context, from, to string, files []string, w store.Writer) error {
	group, ctx := errgroup.WithContext(ctx)
	copied := make(chan string, 256)
	group.Go(func() error {
		defer close(copied)
		var copiers errgroup.Group
		copiers.SetLimit(2 * runtime.GOMAXPROCS(0))
		for batch := range slices.Chunk(files, 64) {
			copiers.Go(func() error { return copyBatch(ctx, from, to, batch, copied) })
		}
		return copiers.Wait()
	})
	group.Go(func() error {
		root, err := os.OpenRoot(to)
		if err != nil {
			return err
		}
		defer root.Close()
		for p := range copied {
			info, err := put(w, root, p)
			if err != nil {
				return err
			}
			if b.Stamps[p] = fsutil.StampOf(info); info.Mode()&fs.ModeSymlink != 0 {
				b.Links = append(b.Links, p)
			}
		}
		return nil
	})
	return group.Wait()
}

func copyBatch(ctx context.Context, from, to string, batch []string, copied chan<- string) error {
	made := "."
	for _, p := range batch {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if dir := path.Dir(p); dir != made {
			if err := os.MkdirAll(filepath.Join(to, dir), 0o755); err != nil {
				return err
			}
			made = dir
		}
		switch err := copyFile(filepath.Join(to, p), filepath.Join(from, p)); {
		case errors.Is(err, fs.ErrNotExist):
			continue // deleted since it was listed
		case errors.Is(err, fs.ErrPermission):
			return advice.Wrap(err, "make it readable, or leave it out with  workspace: exclude: [...]")
		case err != nil:
			return err
		}
		select {
		case copied <- p:
		case <-ctx.Done():
		}
	}
	return nil
}

// copyFile keeps the time of modification, which make and its like go by.
func copyFile(to, from string) error {
	f, err := os.OpenFile(from, fsutil.NoFollow, 0)
	if err != nil {
		if target, linkErr := os.Readlink(from); linkErr == nil {
			return os.Symlink(target, to)
		}
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	if err := fsutil.Clone(to, f, info.Mode().Perm()|0o400); err != nil {
		return err
	}
	return os.Chtimes(to, info.ModTime(), info.ModTime())
}

// put stores the file or symlink at p.
func put(w store.Writer, root *os.Root, p string) (info fs.FileInfo, err error) {
	if info, err = root.Lstat(p); err != nil {
		return nil, err
	}
	mode := store.ModeOf(info.Mode())
	if mode == store.Symlink {
		target, err := root.Readlink(p)
		if err != nil {
			return nil, err
		}
		return info, w.Put(p, mode, int64(len(target)), strings.NewReader(target))
	}
	if mode == store.Absent {
		return nil, &fs.PathError{Op: "read", Path: p, Err: fsutil.ErrNotRegular}
	}
	if info.Mode()&0o400 == 0 {
		if err := root.Chmod(p, info.Mode()|0o400); err != nil {
			return nil, err
		}
	}
	f, err := root.OpenFile(p, fsutil.NoFollow, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return info, w.Put(p, mode, info.Size(), f)
}

// Save writes b to a file, so that another process can record the run if this one dies.
func (b *Baseline) Save(file string) error {
	f, err := os.Create(file)
	if err != nil {
		return err
	}
	return errors.Join(gob.NewEncoder(f).Encode(b), f.Close())
}

// Load reads what [Baseline.Save] wrote.
func Load(file string) (*Baseline, error) {
	f, err := os.Open(file)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	var b Baseline
	return &b, gob.NewDecoder(f).Decode(&b)
}
