package image

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sys/unix"

	"github.com/agentspec/agentspec/internal/base/fsutil"
)

// Beside an unpacked image, this file's time is that of its last use, and its lock is shared by those who use it now.
const usedSuffix = ".used"

// Hold keeps an unpacked image from being pruned until the result is closed.
// It fails with [fs.ErrNotExist] if that has just happened.
func Hold(ctx context.Context, dir string) (io.Closer, error) {
	l := flock.New(dir + usedSuffix)
	_, err := l.TryRLockContext(ctx, 10*time.Millisecond)
	if err == nil {
		err = os.Chtimes(l.Path(), time.Now(), time.Now())
	}
	if err == nil {
		err = unix.Access(dir, unix.F_OK)
	}
	if err != nil {
		l.Close()
	}
	return l, err
}

// An Entry is an unpacked image.
type Entry struct {
	Dir     string
	LastUse time.Time
}

// list returns the cache's files. A cache that a later release laid out has none that this one may remove.
func (c Cache) list() []os.DirEntry {
	names, err := os.ReadDir(string(c))
	if err != nil || errors.Is(c.open(), fsutil.ErrNewerFormat) {
		return nil
	}
	return names
}

// An AnswerFile holds what a registry last told [Cache.Find] of a name. It can be removed at any time.
type AnswerFile struct {
	Path    string
	LastUse time.Time
}

// Answers lists the files that [Cache.Find] has left.
func (c Cache) Answers() (all []AnswerFile) {
	for _, e := range c.list() {
		if info, err := e.Info(); err == nil && strings.HasSuffix(e.Name(), answerSuffix) {
			all = append(all, AnswerFile{filepath.Join(string(c), e.Name()), info.ModTime()})
		}
	}
	return all
}

// Entries lists the unpacked images.
func (c Cache) Entries() (all []Entry) {
	for _, e := range c.list() {
		dir := filepath.Join(string(c), e.Name())
		info, err := os.Stat(dir + usedSuffix)
		if err != nil {
			info, err = e.Info()
		}
		if err == nil && e.IsDir() && !strings.Contains(e.Name(), ".") {
			all = append(all, Entry{dir, info.ModTime()})
		}
	}
	return all
}

// Remove deletes the image and its drive, and reports whether it did. It leaves one that is held or being made.
func (e Entry) Remove() (bool, error) {
	for _, suffix := range []string{usedSuffix, ".lock"} {
		l := flock.New(e.Dir + suffix)
		if free, err := l.TryLock(); !free {
			return false, err
		}
		defer l.Close()
	}
	trash := e.Dir + ".partial" // If this removal is cut short, the next pull clears the trash away.
	if err := fsutil.RemoveAll(trash); err != nil {
		return false, err
	}
	if err := os.Rename(e.Dir, trash); err != nil {
		return false, err
	}
	if err := os.RemoveAll(e.Dir + ".ext4"); err != nil {
		return false, err
	}
	return true, fsutil.RemoveAll(trash)
}
