// Package paths reads and writes a sandbox's files for the Docker API: describing, packing, unpacking and removing them.
//
// The paths and the archives are hostile, and the sandbox's processes may change the files meanwhile. So a path is
// first resolved and judged, and then opened through an [os.Root], which a symlink that appears later cannot leave.
package paths

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	securejoin "github.com/cyphar/filepath-securejoin"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/internal/wire/inside"
)

// systemDirs hold the guest's own memory and program, and the kernel's devices.
var systemDirs = []string{"/proc", "/sys", "/dev", inside.GuestDir}

// sharedMemory is the one place among them that has ordinary files.
const sharedMemory = "/dev/shm"

func isSystem(name string) bool {
	within := func(dir string) bool { return fsutil.Within(name, dir) }
	return slices.ContainsFunc(systemDirs, within) && !within(sharedMemory)
}

// A Tree is a directory that no operation leaves. It must be closed.
type Tree struct {
	top  string // with no symlink in it
	root *os.Root
}

// Open returns the tree at an absolute path.
func Open(dir string) (*Tree, error) {
	top := fsutil.RealPath(dir)
	root, err := os.OpenRoot(top)
	if err != nil {
		return nil, err
	}
	return &Tree{top: top, root: root}, nil
}

// Close ends the use of the tree.
func (t *Tree) Close() { t.root.Close() }

// isWhole reports whether the tree is all of the sandbox.
func (t *Tree) isWhole() bool { return t.top == "/" }

// follow returns where a path of the sandbox leads, relative to the tree. Its end need not exist.
func (t *Tree) follow(name string) (string, error) {
	resolved, err := securejoin.SecureJoin("/", name)
	if err != nil {
		return "", err
	}
	return t.relative(name, resolved)
}

// locate is follow, except that it does not follow a symlink at the end.
func (t *Tree) locate(name string) (string, error) {
	dir, last := path.Split(name)
	if last == "" || last == "." || last == ".." {
		return t.follow(name)
	}
	parent, err := securejoin.SecureJoin("/", dir)
	if err != nil {
		return "", err
	}
	return t.relative(name, path.Join(parent, last))
}

func (t *Tree) relative(name, resolved string) (string, error) {
	if !fsutil.Within(resolved, t.top) {
		return "", fmt.Errorf("%s leads out of %s", name, t.top)
	}
	if t.isWhole() && isSystem(resolved) {
		return "", fmt.Errorf("%s is part of the sandbox itself, and cannot be copied or replaced", name)
	}
	return path.Join(".", strings.TrimPrefix(resolved, t.top)), nil
}

// Stat does not follow a symlink at the end of name.
func (t *Tree) Stat(name string) (channel.FileInfo, error) {
	at, err := t.locate(name)
	if err != nil {
		return channel.FileInfo{}, err
	}
	info, err := t.root.Lstat(at)
	if err != nil {
		return channel.FileInfo{}, err
	}
	described := channel.FileInfo{Size: info.Size(), Mode: info.Mode(), Modified: info.ModTime()}
	if info.Mode()&fs.ModeSymlink != 0 {
		described.Link, err = securejoin.SecureJoin("/", path.Join(t.top, at))
	}
	return described, err
}

// Remove deletes a path and all below it. It is no error if nothing is there.
func (t *Tree) Remove(name string) error {
	at, err := t.locate(name)
	if err != nil {
		return err
	}
	if at == "." {
		return fmt.Errorf("%s cannot be removed", t.top)
	}
	defer t.grant(path.Dir(at), 0o300)()
	if err := t.root.RemoveAll(at); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	_ = fs.WalkDir(t.root.FS(), at, func(dir string, d fs.DirEntry, err error) error {
		if err == nil && d.IsDir() {
			t.grant(dir, 0o700)
		}
		return nil // The second try says what is still in the way.
	})
	return t.root.RemoveAll(at)
}

// grant gives the owner some permissions on a file until restore is called. The guest owns every file but, unlike
// Docker's daemon, has no capability to pass over a mode. If this fails, so does the operation that needed it.
func (t *Tree) grant(at string, needed fs.FileMode) (restore func()) {
	info, err := t.root.Lstat(at)
	if err != nil || info.Mode()&needed == needed || t.root.Chmod(at, keptMode(info.Mode())|needed) != nil {
		return func() {}
	}
	return func() { _ = t.root.Chmod(at, keptMode(info.Mode())) }
}

// keptMode drops the set-user-id and set-group-id bits, which no process of a sandbox may set.
func keptMode(mode fs.FileMode) fs.FileMode { return mode & (fs.ModePerm | fs.ModeSticky) }

// IsMissing reports whether an error says that there is nothing at a path.
func IsMissing(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}
