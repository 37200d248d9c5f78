package fsutil

import (
	"io/fs"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// SyncFS flushes the file system that holds dir.
func SyncFS(string) error { return syscall.Sync() }

func changeTime(st *syscall.Stat_t) int64 { return st.Ctimespec.Nano() }

// StampsHold reports whether every write to a file in dir changes its [Stamp].
func StampsHold(string) bool { return true }

// Clone copies an open file to a new one. The two share their blocks where the file system can, as APFS does.
func Clone(path string, f *os.File, perm fs.FileMode) error {
	info, err := f.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return Create(path, f, perm)
	}
	if err := unix.Fclonefileat(int(f.Fd()), unix.AT_FDCWD, path, unix.CLONE_NOOWNERCOPY); err != nil {
		return Create(path, f, perm)
	}
	return os.Chmod(path, perm)
}

// ClonesSmallFiles says whether [Clone] is quicker than reading and writing even a small file.
const ClonesSmallFiles = true

// BootID differs after each start of the machine.
var BootID = sync.OnceValue(func() string {
	id, _ := unix.Sysctl("kern.bootsessionuuid")
	return id
})

// birth returns a file's inode, and when it was made, in nanoseconds.
func birth(path string) (inode uint64, born int64, err error) {
	var st unix.Stat_t
	err = unix.Stat(path, &st)
	return st.Ino, st.Btim.Nano(), err
}

// NoExec reports whether path lies on a file system that is mounted so that no program on it can be run.
func NoExec(path string) bool {
	var st unix.Statfs_t
	return unix.Statfs(path, &st) == nil && st.Flags&unix.MNT_NOEXEC != 0
}

// suspendedHolder returns 0, since a Mac does not say who holds a lock.
func suspendedHolder(string) int { return 0 }
