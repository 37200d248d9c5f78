// Package store keeps a run's baseline and result as raw bytes, in a bare git
// repository that no sandbox can reach. No attribute, filter or configuration
// applies, so what is shown of it is what is written from it.
package store

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/git"
)

// An OID names a git object.
type OID string

// A Mode is the kind of a file, as git writes it.
type Mode string

// The modes. Of a file's permissions, only the owner's execute bit is kept.
const (
	Absent     Mode = ""
	Regular    Mode = "100644"
	Executable Mode = "100755"
	Symlink    Mode = "120000"
)

// ModeOf returns the mode for a file or a symlink, and Absent for anything else.
func ModeOf(m os.FileMode) Mode {
	switch {
	case m&os.ModeSymlink != 0:
		return Symlink
	case !m.IsRegular():
		return Absent
	case m&0o100 != 0:
		return Executable
	}
	return Regular
}

// IsFile reports whether m is that of a regular file, executable or not.
func (m Mode) IsFile() bool { return m == Regular || m == Executable }

// An Entry is one version of a file. The zero Entry is no file.
type Entry struct {
	Mode Mode
	OID  OID
}

// A Change is two versions of one path.
type Change struct {
	Path     string
	Old, New Entry
}

// A Store is the path of the repository.
type Store string

const config = `	bare = true
	compression = 1
	fsync = none
	bigFileThreshold = 32m
	quotePath = false
[fastimport]
	unpackLimit = 0
`

// Create makes an empty store. With the object format of the user's repository, its patches apply there.
func (s Store) Create(objectFormat string) error {
	return git.Init(string(s), objectFormat, "unborn", config)
}

func (s Store) git() git.Git { return git.Private(string(s)) }

// borrowed is a symlink to the objects of another repository, which outlasts the store.
const borrowed = "borrowed"

// Borrow makes the objects in a directory part of the store.
func (s Store) Borrow(objects string) error {
	target, err := filepath.Rel(string(s), objects)
	if err != nil {
		return err
	}
	if err := os.Symlink(target, filepath.Join(string(s), borrowed)); err != nil {
		return err
	}
	info := filepath.Join(string(s), "objects", "info")
	if err := os.MkdirAll(info, 0o755); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(info, "alternates"), []byte("../"+borrowed+"\n"), 0o644)
}

// Packs lists the files that hold the store's objects.
func (s Store) Packs() ([]string, error) {
	dir := filepath.Join(string(s), "objects", "pack")
	entries, err := os.ReadDir(dir)
	var files []string
	for _, e := range entries {
		files = append(files, filepath.Join(dir, e.Name()))
	}
	return files, err
}

// Sync makes the store's objects outlast a power cut.
func (s Store) Sync() error {
	files, err := s.Packs()
	if err != nil {
		return err
	}
	borrowedPacks, _ := filepath.Glob(filepath.Join(fsutil.QuoteGlob(string(s)), borrowed, "pack", "*"))
	for _, name := range append(files, borrowedPacks...) {
		if err := fsutil.Sync(name); err != nil {
			return err
		}
	}
	return nil
}

// Files returns all the files of a commit.
func (s Store) Files(ctx context.Context, commit OID) (map[string]Entry, error) {
	return FilesOf(ctx, s.git(), commit)
}

// FilesOf is [Store.Files] for any repository, within the directory that git is in.
func FilesOf(ctx context.Context, g git.Git, commit OID) (map[string]Entry, error) {
	lines, err := g.List(ctx, "ls-tree", "-r", "-z", string(commit))
	files := make(map[string]Entry, len(lines))
	for _, line := range lines {
		head, path, _ := strings.Cut(line, "\t")
		if f := strings.Fields(head); len(f) == 3 {
			files[path] = Entry{Mode(f[0]), OID(f[2])}
		}
	}
	return files, err
}
