package workspace

import (
	"errors"
	"io/fs"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/treepath"
)

const (
	statBatch = 2048
	// A file that changed this shortly before it was listed could change again and keep its stamp.
	fineTick   = 25 * time.Millisecond
	coarseTick = 2 * time.Second
)

// tickOf guesses from a stamp how fine the clock of its file system is.
func tickOf(stamp fsutil.Stamp) time.Duration {
	if stamp.Changed%1e9 == 0 {
		return coarseTick
	}
	return fineTick
}

// stat is [statFiles] for the user's files. A stamp that proves nothing loses its time.
func (l *listing) stat(files []file) error {
	if err := statFiles(l.files(), files); err != nil {
		return err
	}
	reliable := fsutil.StampsHold(l.files())
	for i := range files {
		if f := &files[i]; !reliable || f.stamp.Changed > l.began.Add(-tickOf(f.stamp)).UnixNano() {
			f.stamp.Changed = 0
		}
	}
	return nil
}

// statFiles fills in files from their paths below top. One that is absent or special, or lies behind a symlink, is left irregular.
func statFiles(top string, files []file) error {
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for batch := range slices.Chunk(files, statBatch) {
		group.Go(func() error {
			dirs := dirStack{top: top}
			defer dirs.closeOutside("/")
			for i := range batch {
				if err := dirs.stat(&batch[i]); err != nil {
					return &fs.PathError{Op: "lstat", Path: filepath.Join(top, batch[i].path), Err: err}
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// A dirStack holds the directories open that lead to the last file.
type dirStack struct {
	top  string
	open []openDir
}

type openDir struct {
	prefix string
	fd     int // It is negative if the path is not a real directory.
}

// closeOutside closes the directories that do not lead to path. The path "/" closes them all.
func (d *dirStack) closeOutside(path string) {
	for n := len(d.open) - 1; n >= 0 && (path == "/" || !strings.HasPrefix(path, d.open[n].prefix)); n-- {
		unix.Close(d.open[n].fd)
		d.open = d.open[:n]
	}
}

func absent(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
}

func (d *dirStack) stat(f *file) error {
	const flags = unix.O_RDONLY | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC
	f.mode = fs.ModeIrregular
	d.closeOutside(f.path)
	if len(d.open) == 0 {
		fd, err := unix.Open(d.top, flags, 0)
		if err != nil {
			return err
		}
		d.open = append(d.open, openDir{"", fd})
	}
	for {
		dir := d.open[len(d.open)-1]
		name, _, deeper := strings.Cut(f.path[len(dir.prefix):], "/")
		if dir.fd < 0 || treepath.Check(name) != nil {
			return nil
		}
		if !deeper {
			return statAt(dir.fd, name, f)
		}
		fd, err := unix.Openat(dir.fd, name, flags, 0)
		if err != nil && !absent(err) {
			return err
		}
		d.open = append(d.open, openDir{f.path[:len(dir.prefix)+len(name)+1], fd})
	}
}

func statAt(dir int, name string, f *file) error {
	var st unix.Stat_t
	if err := unix.Fstatat(dir, name, &st, unix.AT_SYMLINK_NOFOLLOW); absent(err) {
		return nil
	} else if err != nil {
		return err
	}
	switch st.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		f.mode = fs.FileMode(st.Mode) & fs.ModePerm
	case unix.S_IFLNK:
		f.mode = fs.ModeSymlink
	case unix.S_IFDIR:
		f.mode = fs.ModeDir
	}
	f.stamp = fsutil.StampAt(&st)
	f.modified = st.Mtim.Nano()
	return nil
}
