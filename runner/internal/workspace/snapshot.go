package workspace

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/runner/internal/pack"
	"github.com/agentspec/agentspec/runner/internal/pool"
	"github.com/agentspec/agentspec/runner/internal/volume"
)

// A snapshot is a baseline that many runs lie on, or are copied from. It is two entries of a pool: a base with every file
// as it once was, and a delta with a .git and with what differs from that base. Neither ever changes.
const (
	treeDir      = "tree"
	manifestFile = "manifest"
	settledFile  = "settled" // This file says that the snapshot has been on the disk for long enough to outlast a power cut.
	settlingTime = 2 * time.Minute

	// A new base is made once the delta has more than smallDelta files, and more than one file in deltaShare.
	deltaShare = 10
	smallDelta = 2000
)

// snapshot returns the entry of the pool that holds exactly files, making it if need be.
func snapshot(ctx context.Context, p *pool.Pool, src Source, files []file) (string, *manifest, error) {
	if src.parent != nil {
		return src.parent.snapshot()
	}
	latest := p.Latest()
	old, err := loadManifest(filepath.Join(latest, manifestFile))
	if latest == "" || err != nil || old.Format != pack.Format(src.Repo.ObjectFormat) || !durable(latest, old) {
		return newBase(ctx, p, src, files)
	}
	m := &manifest{files: files}
	m.header = header{Format: old.Format, Shards: make([]string, len(old.Shards)), Base: old.Base, Boot: fsutil.BootID()}
	m.NoWhiteouts = src.way(files) != Overlay
	dirty, restamped := m.inherit(old, src.files())
	suits := old.Dated != 0 && (m.NoWhiteouts || !old.NoWhiteouts)
	if !slices.Contains(dirty, true) && suits {
		m.header = old.header
		if restamped {
			err = m.save(filepath.Join(latest, manifestFile))
		}
		return latest, m, err
	}
	inDelta := len(m.Hidden)
	for i := range m.files {
		if m.files[i].inDelta {
			inDelta++
		}
	}
	if inDelta > max(smallDelta, len(files)/deltaShare) {
		return newBase(ctx, p, src, files)
	}
	entry, err := p.Add()
	if err != nil {
		return "", nil, err
	}
	b := &build{
		manifest:  m,
		from:      src.files(),
		to:        filepath.Join(entry, treeDir),
		oldPacks:  packDir(filepath.Join(latest, treeDir, ".git")),
		oldShards: old.Shards,
		dirty:     dirty,
	}
	if err := m.carryDelta(filepath.Join(latest, treeDir), b.to); err != nil {
		return "", nil, err
	}
	return entry, m, publish(ctx, p, entry, b)
}

func newBase(ctx context.Context, p *pool.Pool, src Source, files []file) (string, *manifest, error) {
	base, err := p.Add()
	if err != nil {
		return "", nil, err
	}
	entry, err := p.Add()
	if err != nil {
		return "", nil, err
	}
	if err := os.Mkdir(filepath.Join(base, treeDir), 0o755); err != nil {
		return "", nil, err
	}
	for i := range files {
		files[i].blob = pack.Object{}
		files[i].inBase = true
		files[i].inDelta = false
	}
	m := newManifest(files, src.Repo.ObjectFormat)
	m.Base = filepath.Base(base)
	m.Boot = fsutil.BootID()
	return entry, m, publish(ctx, p, entry, &build{manifest: m, from: src.files(), to: filepath.Join(base, treeDir)})
}

func publish(ctx context.Context, p *pool.Pool, entry string, b *build) error {
	gitDir := filepath.Join(entry, treeDir, ".git")
	b.packs = packDir(gitDir)
	if err := initRepository(gitDir, string(b.Format), defaultBranch, ""); err != nil {
		return err
	}
	if err := b.run(ctx); err != nil {
		return err
	}
	if err := b.commit(filepath.Join(gitDir, "index")); err != nil {
		return err
	}
	if err := setRef(gitDir, defaultRef, b.Commit); err != nil {
		return err
	}
	if err := b.save(filepath.Join(entry, manifestFile)); err != nil {
		return err
	}
	if err := p.Use(filepath.Join(filepath.Dir(entry), b.Base), entry); err != nil {
		return err
	}
	return p.Publish(entry)
}

// durable reports whether a snapshot is whole. Flushing one would take longer than making it, so one
// that was made just before the machine last went down is not trusted.
func durable(entry string, m *manifest) bool {
	if _, err := os.Stat(filepath.Join(entry, settledFile)); err == nil {
		return true
	}
	info, err := os.Stat(filepath.Join(entry, manifestFile))
	if err == nil && m.Boot == fsutil.BootID() && time.Since(info.ModTime()) > settlingTime {
		_ = os.WriteFile(filepath.Join(entry, settledFile), nil, 0o600)
	}
	return err == nil && m.Boot == fsutil.BootID()
}

// inherit takes over what old knows of the files that are unchanged, and says which shards hold changed files.
// It also says whether an unchanged file has a new stamp.
func (m *manifest) inherit(old *manifest, dir string) (dirty []bool, restamped bool) {
	dirty = make([]bool, len(m.Shards))
	hidden := map[string]bool{}
	for _, p := range old.Hidden {
		hidden[p] = true
	}
	rest := old.files
	drop := func() {
		dirty[m.shardOf(&rest[0])] = true
		if rest[0].inBase {
			hidden[rest[0].path] = true
		}
		rest = rest[1:]
	}
	for i := range m.files {
		f := &m.files[i]
		for len(rest) > 0 && rest[0].path < f.path {
			drop()
		}
		if len(rest) > 0 && rest[0].path == f.path {
			was := &rest[0]
			trusted := was.stamp == f.stamp && was.stamp.Changed != 0
			sameMetadata := was.mode == f.mode && was.modified == f.modified && was.stamp.Size == f.stamp.Size
			if sameMetadata && (trusted || m.hasContent(dir, f, was.blob.ID)) {
				f.blob = was.blob
				f.inBase = was.inBase
				f.inDelta = was.inDelta
				restamped = restamped || was.stamp != f.stamp
				rest = rest[1:]
				continue
			}
			drop()
		}
		f.inBase = hidden[f.path]
		f.inDelta = true
		dirty[m.shardOf(f)] = true
		delete(hidden, f.path)
	}
	for len(rest) > 0 {
		drop()
	}
	m.Hidden = slices.Sorted(maps.Keys(hidden))
	return dirty, restamped
}

// hasContent reports whether a file is the blob want. It is for a file whose stamp proves nothing.
func (m *manifest) hasContent(dir string, f *file, want pack.ID) bool {
	var content io.Reader
	if target, err := os.Readlink(filepath.Join(dir, f.path)); err == nil {
		content = strings.NewReader(target)
	} else if open, err := os.OpenFile(filepath.Join(dir, f.path), fsutil.NoFollow, 0); err == nil {
		defer open.Close()
		content = open
	} else {
		return false
	}
	id, err := m.Format.Hash(f.stamp.Size, content)
	return err == nil && id == want
}

// carryDelta links the unchanged files of the last delta into a new one, and hides the base's files that have been deleted.
func (m *manifest) carryDelta(from, to string) error {
	for i := range m.files {
		if f := &m.files[i]; f.inDelta {
			err := os.MkdirAll(filepath.Join(to, path.Dir(f.path)), 0o755)
			if err == nil && f.blob.Length > 0 {
				err = unix.Linkat(unix.AT_FDCWD, filepath.Join(from, f.path), unix.AT_FDCWD, filepath.Join(to, f.path), 0)
			}
			if err != nil {
				return err
			}
		}
	}
	if m.NoWhiteouts {
		return nil
	}
	for _, p := range m.Hidden {
		for dir := path.Dir(p); dir != "." && !m.has(dir+"/"); dir = path.Dir(dir) {
			p = dir
		}
		if m.has(p) || m.has(p+"/") { // The delta has something in its place.
			continue
		}
		err := os.MkdirAll(filepath.Join(to, path.Dir(p)), 0o755)
		if err == nil {
			err = volume.Whiteout(filepath.Join(to, p))
		}
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}
