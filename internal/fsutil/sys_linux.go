package fsutil

import (
	"io/fs"
	"os"
	"sync"
	"syscall"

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
// On a tmpfs, one through a memory mapping need not.
func StampsHold(dir string) bool {
	var st unix.Statfs_t
	return unix.Statfs(dir, &st) == nil && st.Type != unix.TMPFS_MAGIC && st.Type != unix.RAMFS_MAGIC
}

// Clone copies an open file to a new one. The two share their blocks where the file system can, as btrfs and XFS do.
func Clone(path string, f *os.File, perm fs.FileMode) error {
	return Create(path, f, perm) // by copy_file_range
}

// ClonesSmallFiles says whether [Clone] is quicker than reading and writing even a small file.
const ClonesSmallFiles = false

// BootID differs after each start of the machine.
var BootID = sync.OnceValue(func() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return string(id)
})
