package fsutil

import (
	"io/fs"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// SyncFS flushes the file system that holds dir.
func SyncFS(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer f.Close()
	return unix.Syncfs(int(f.Fd()))
}

func changeTime(st *syscall.Stat_t) int64 { return st.Ctim.Nano() }

// StampsHold reports whether every write to a file in dir changes its [Stamp].
// On a tmpfs, a write through a memory mapping need not.
func StampsHold(dir string) bool {
	var st unix.Statfs_t
	return unix.Statfs(dir, &st) == nil && st.Type != unix.TMPFS_MAGIC && st.Type != unix.RAMFS_MAGIC
}

// Clone copies an open file to a new one. The two share their blocks where the file system can, as btrfs and XFS do.
func Clone(path string, f *os.File, perm fs.FileMode) error {
	return Create(path, f, perm) // Package os copies with copy_file_range.
}

// ClonesSmallFiles says whether [Clone] is quicker than reading and writing even a small file.
const ClonesSmallFiles = false

// BootID differs after each start of the machine.
var BootID = sync.OnceValue(func() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return string(id)
})

// birth returns a file's inode, and when it was made, in nanoseconds. That is zero if the disk or the kernel does not say.
func birth(path string) (inode uint64, born int64, err error) {
	// An overlay gives a lower layer's directory a new time of birth at the first write below it.
	// A change of nothing brings that about now, so that the answer lasts.
	var disk unix.Statfs_t
	if unix.Statfs(path, &disk) == nil && disk.Type == unix.OVERLAYFS_SUPER_MAGIC {
		_ = unix.Chown(path, -1, -1) // If the overlay cannot be written, nothing will change anyway.
	}
	var st unix.Stat_t
	if err := unix.Stat(path, &st); err != nil {
		return 0, 0, err
	}
	var more unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_BTIME, &more) != nil || more.Mask&unix.STATX_BTIME == 0 {
		return st.Ino, 0, nil
	}
	return st.Ino, time.Unix(more.Btime.Sec, int64(more.Btime.Nsec)).UnixNano(), nil
}

// NoExec reports whether path lies on a file system that is mounted so that no program on it can be run.
func NoExec(path string) bool {
	var st unix.Statfs_t
	return unix.Statfs(path, &st) == nil && st.Flags&unix.ST_NOEXEC != 0
}
