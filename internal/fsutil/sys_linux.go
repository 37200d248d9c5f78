package fsutil

import (
	"os"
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
