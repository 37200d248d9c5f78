package workspace

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/runner/internal/store"
	"github.com/agentspec/agentspec/runner/internal/volume"
)

// Obstacles names the files that were never recorded, such as ignored ones, which the writes would destroy.
// The writes lead from the files as they were last recorded, and no sandbox may be using dir.
//
// A layer below an overlay has only recorded files, and a streamed sandbox starts with what its copy has.
// So in each case it is enough to look at the top.
func (b *Baseline) Obstacles(dir volume.Dir, writes []store.Change) ([]string, error) {
	root, err := os.OpenRoot(dir.Top())
	if err != nil {
		return nil, err
	}
	defer root.Close()
	s := &obstacleSearch{
		root: root, foldsCase: fsutil.FoldsCase(dir.Top()),
		expendable: map[string]bool{}, isDir: map[string]bool{".": true}, found: map[string]bool{},
	}
	for _, mountPoint := range b.Mounted {
		s.expendable[s.key(mountPoint)] = true
	}
	for _, c := range writes {
		if c.Old.Mode != store.Absent {
			s.expendable[s.key(c.Path)] = true
		}
	}
	for _, c := range writes {
		if c.Old.Mode != store.Absent {
			continue
		}
		if err := s.checkNewFile(c); err != nil {
			return nil, err
		}
	}
	return slices.Sorted(maps.Keys(s.found)), nil
}

// An obstacleSearch looks through a directory that is hostile. It follows no symlink.
type obstacleSearch struct {
	root       *os.Root
	foldsCase  bool
	expendable map[string]bool // By their keys, these files are in the store or only stand for a mount.
	isDir      map[string]bool // It has the answer for each parent that has been looked at.
	found      map[string]bool
}

func (s *obstacleSearch) key(file string) string {
	if s.foldsCase {
		return fsutil.Fold(file)
	}
	return file
}

// note takes a file for an obstacle if it holds anything. A whiteout, a socket or a named pipe does not.
func (s *obstacleSearch) note(file string, mode fs.FileMode) {
	if store.ModeOf(mode) != store.Absent && !s.expendable[s.key(file)] {
		s.found[file] = true
	}
}

func (s *obstacleSearch) checkNewFile(c store.Change) error {
	info, err := s.lstat(c.Path)
	switch {
	case info == nil:
		return err
	case info.IsDir():
		return s.checkDirectory(c.Path)
	case !s.holds(c, info):
		s.note(c.Path, info.Mode())
	}
	return nil
}

// lstat returns nil if nothing is at a path. It notes a file that is where the path needs a directory.
func (s *obstacleSearch) lstat(file string) (fs.FileInfo, error) {
	parent := path.Dir(file)
	if _, known := s.isDir[parent]; !known {
		info, err := s.lstat(parent)
		if err != nil {
			return nil, err
		}
		s.isDir[parent] = info != nil && info.IsDir()
		if info != nil {
			s.note(parent, info.Mode())
		}
	}
	if !s.isDir[parent] {
		return nil, nil
	}
	info, err := s.root.Lstat(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return info, err
}

// checkDirectory notes what a directory holds that is to make way for a file.
func (s *obstacleSearch) checkDirectory(dir string) error {
	f, err := s.root.Open(dir)
	if errors.Is(err, fs.ErrPermission) {
		s.found[dir+"/"] = true
		return nil
	}
	if err != nil {
		return err
	}
	entries, err := f.ReadDir(-1)
	f.Close()
	if err != nil {
		return err
	}
	for _, e := range entries {
		file := dir + "/" + e.Name()
		if !e.IsDir() {
			s.note(file, e.Type())
		} else if err := s.checkDirectory(file); err != nil {
			return err
		}
	}
	return nil
}

// holds reports whether a file already has the content that is to be written there.
func (s *obstacleSearch) holds(c store.Change, info fs.FileInfo) bool {
	if info.Mode()&fs.ModeSymlink != 0 && c.New.Mode == store.Symlink {
		target, err := s.root.Readlink(c.Path)
		oid, _ := store.Hash(strings.NewReader(target), int64(len(target)), c.New.OID) // A string cannot fail to be read.
		return err == nil && oid == c.New.OID
	}
	if !info.Mode().IsRegular() || !c.New.Mode.IsFile() || info.Size() > store.MaxText {
		return false
	}
	f, err := s.root.OpenFile(c.Path, fsutil.NoFollow, 0)
	if err != nil {
		return false
	}
	defer f.Close()
	oid, err := store.Hash(f, info.Size(), c.New.OID)
	return err == nil && oid == c.New.OID
}
