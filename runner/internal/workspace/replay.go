package workspace

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/runner/internal/store"
	"github.com/agentspec/agentspec/runner/internal/volume"
)

// A Replay is the commits of a fork's parent, to be made again in the fork's own repository.
// They are made from what the store has of them, so nothing else of the parent's .git comes along.
type Replay struct {
	Commits []Commit
	Store   store.Store // Store has those commits.
	Who     string      // Who is their author, as "Name <address>".
}

// Replay fills the new directory out with the files that add the commits to the .git of dir.
// No sandbox may have had dir yet, since git reads its objects and its index.
func (b *Baseline) Replay(ctx context.Context, r Replay, dir volume.Dir, out string) error {
	scratch := out + ".git"
	defer os.RemoveAll(scratch)
	if err := borrowRepository(scratch, string(b.manifest.Format), dir); err != nil {
		return err
	}
	g := git.Private(scratch)
	blobs, err := r.Store.Reader(ctx)
	if err != nil {
		return err
	}
	defer blobs.Close()
	tip, err := store.Import(ctx, g, nil, func(w store.Writer) error { return r.write(ctx, w, blobs, b.Tip, b.Commit) })
	if err != nil {
		return err
	}
	if _, err := g.Line(ctx, "read-tree", "-m", "-i", string(tip)); err != nil {
		return err
	}
	gitDir := filepath.Join(out, ".git")
	if err := os.MkdirAll(filepath.Join(gitDir, "objects"), 0o755); err != nil {
		return err
	}
	for _, name := range []string{"index", "objects/pack"} {
		if err := os.Rename(filepath.Join(scratch, name), filepath.Join(gitDir, name)); err != nil {
			return err
		}
	}
	if b.Branch == "" {
		return setRef(gitDir, "HEAD", tip)
	}
	return setRef(gitDir, "refs/heads/"+b.Branch, tip)
}

// write puts the commits on top of parent. from is the commit of the store that has the same files as parent.
func (r Replay) write(ctx context.Context, w store.Writer, blobs *store.Reader, parent, from store.OID) error {
	for _, commit := range r.Commits {
		if commit.Onto != nil {
			parent = commit.Onto.Commit
			from = commit.Onto.Files
		}
		changes, err := r.Store.Changes(ctx, from, commit.OID)
		if err != nil {
			return err
		}
		sizes, err := r.Store.Sizes(ctx, changes)
		if err != nil {
			return err
		}
		message := strings.ReplaceAll(commit.Message, "\x00", "")
		w.Begin(store.Header{Ref: "refs/replayed", Who: r.Who, Time: max(commit.Time, 0), Message: message, Parent: parent})
		for _, c := range store.DeletionsFirst(changes) {
			if c.New.Mode == store.Absent {
				w.Set(c.Path, c.New)
			} else if err := w.Copy(c.Path, c.New, sizes[c.New.OID], blobs); err != nil {
				return err
			}
		}
		parent = ""
		from = commit.OID
	}
	return nil
}

// borrowRepository makes a repository that has the objects and a copy of the index of the .git in dir.
func borrowRepository(gitDir, format string, dir volume.Dir) error {
	if err := store.Store(gitDir).Create(format); err != nil {
		return err
	}
	var objects []string
	for _, layer := range dir.Layers() {
		err := fsutil.CopyFile(filepath.Join(gitDir, "index"), filepath.Join(layer, ".git", "index"), 0o644)
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrExist) {
			return err
		}
		if _, err := os.Stat(filepath.Join(layer, ".git", "objects")); err == nil {
			objects = append(objects, filepath.Join(layer, ".git", "objects"))
		}
	}
	return store.Store(gitDir).BorrowAll(objects)
}
