package workspace

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/agentspec/agentspec/internal/base/debug"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/runner/internal/history"
	"github.com/agentspec/agentspec/runner/internal/pool"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// A spare is a copy of a snapshot that waits for the next run. It is an entry of a pool of its own, with a tree and
// a manifest that has the stamps of that tree's files. It is only ever made from a snapshot, and the run that takes
// it never gives it back. So nothing of an earlier agent's can be in it.
const unfinishedDir = "unfinished"

// copyBatch is how many files one goroutine copies at a time.
const copyBatch = 512

// copySnapshot fills dir with the files of a snapshot, starting from the spare if there is one.
func (b *Baseline) copySnapshot(ctx context.Context, src Source, refs *history.Selection, files []file, dir string, s store.Store) error {
	entry, err := b.borrowSnapshot(ctx, src, files, s)
	if err != nil {
		return err
	}
	have, err := takeSpare(ctx, src.Spares, b.manifest, dir)
	if err != nil {
		return fmt.Errorf("cannot take the spare copy: %w", err)
	}
	debug.Decide(ctx, "spare copy", "files", len(have))
	b.manifest, err = b.manifest.copyTo(ctx, entry, dir, have)
	if errors.Is(err, errFileChanged) { // The snapshot is damaged, so the next attempt makes another.
		forgetLatest(ctx, src.Snapshots)
	}
	if err != nil {
		return err
	}
	gitDir := filepath.Join(dir, ".git")
	if err := initRepository(gitDir, src.Repo.ObjectFormat, defaultBranch, ""); err != nil {
		return err
	}
	if err := fsutil.CopyFile(filepath.Join(gitDir, "index"), filepath.Join(entry, treeDir, ".git", "index"), 0o644); err != nil {
		return err
	}
	return b.finishCopy(ctx, src, refs, dir, s)
}

func forgetLatest(ctx context.Context, dir string) {
	if p, err := pool.Open(ctx, dir); err == nil {
		p.Forget()
		p.Close()
	}
}

// takeSpare moves the spare to dir and returns its files. It waits for one that is being made.
func takeSpare(ctx context.Context, spares string, want *manifest, dir string) ([]file, error) {
	p, err := pool.Open(ctx, spares)
	if err != nil {
		return nil, err
	}
	defer p.Close()
	entry := p.Latest()
	if entry == "" {
		return nil, nil
	}
	p.Forget()
	spare, err := loadManifest(filepath.Join(entry, manifestFile))
	// It was never flushed, so a restart of the machine may have emptied its files.
	if err != nil || spare.Boot != fsutil.BootID() || spare.Format != want.Format {
		return nil, nil //nolint:nilerr // The files are copied without it.
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return nil, err
	}
	err = os.Rename(filepath.Join(entry, treeDir), dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return spare.files, err
}

// copyTo makes dir, which holds the files in have, a copy of the snapshot at entry, with its packs.
// It returns the manifest of that copy.
func (m *manifest) copyTo(ctx context.Context, entry, dir string, have []file) (*manifest, error) {
	copied := &manifest{files: slices.Clone(m.files), header: m.header}
	if err := os.MkdirAll(packDir(filepath.Join(dir, ".git")), 0o755); err != nil {
		return nil, err
	}
	lacking, err := copied.keepEqual(dir, have)
	if err != nil {
		return nil, err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(2 * runtime.GOMAXPROCS(0))
	group.Go(func() error {
		return matchPacks(packDir(filepath.Join(dir, ".git")), packDir(filepath.Join(entry, treeDir, ".git")))
	})
	base := filepath.Join(filepath.Dir(entry), m.Base, treeDir)
	inBase := slices.DeleteFunc(slices.Clone(lacking), func(f *file) bool { return f.inDelta })
	inDelta := slices.DeleteFunc(lacking, func(f *file) bool { return !f.inDelta })
	for from, files := range map[string][]*file{base: inBase, filepath.Join(entry, treeDir): inDelta} {
		for batch := range slices.Chunk(files, copyBatch) {
			group.Go(func() error { return copyFiles(ctx, from, dir, batch) })
		}
	}
	return copied, group.Wait()
}

// keepEqual removes from dir those of the files in have that m lacks, or that have been touched since they were copied.
// m takes the stamps of the rest. The result is m's files that dir is then without.
func (m *manifest) keepEqual(dir string, have []file) (lacking []*file, err error) {
	now := make([]file, len(have))
	for i := range have {
		now[i].path = have[i].path
	}
	if err := statFiles(dir, now); err != nil {
		return nil, err
	}
	kept := make([]bool, len(m.files))
	at := 0
	for i := range have {
		old := &have[i]
		for at < len(m.files) && m.files[at].path < old.path {
			at++
		}
		if at < len(m.files) && sameFile(&m.files[at], old) && now[i].stamp == old.stamp {
			m.files[at].stamp = old.stamp
			kept[at] = true
		} else if err := removeWithEmptyParents(dir, old.path); err != nil {
			return nil, err
		}
	}
	for i := range m.files {
		if !kept[i] {
			lacking = append(lacking, &m.files[i])
		}
	}
	return lacking, nil
}

func sameFile(a, b *file) bool {
	return a.path == b.path && a.blob.ID == b.blob.ID && a.mode == b.mode && a.modified == b.modified
}

func removeWithEmptyParents(top, name string) error {
	if err := os.RemoveAll(filepath.Join(top, name)); err != nil {
		return err
	}
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		if os.Remove(filepath.Join(top, dir)) != nil { // It holds more.
			break
		}
	}
	return nil
}

// copyFiles copies files that are packed already, and gives each the stamp of its copy.
func copyFiles(ctx context.Context, from, to string, files []*file) error {
	c := copier{build: &build{from: from, to: to, restamp: true}, buffer: make([]byte, largeFile)}
	defer c.close()
	for _, f := range files {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := c.copy(f); err != nil {
			return &fs.PathError{Op: "copy", Path: f.path, Err: err}
		}
	}
	return nil
}

// matchPacks gives dir the packs of from, and no others. A pack's name follows from its content.
func matchPacks(dir, from string) error {
	have, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, e := range have {
		if _, err := os.Lstat(filepath.Join(from, e.Name())); err == nil {
			continue
		}
		if err := os.Remove(filepath.Join(dir, e.Name())); err != nil {
			return err
		}
	}
	return copyPackDir(dir, from)
}
