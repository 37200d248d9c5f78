package fsutil

import (
	"io/fs"
	"syscall"

	"golang.org/x/sys/unix"
)

// A Stamp differs whenever a file has been written, replaced or had its mode
// changed. Unlike the modification time, a program cannot set it back.
type Stamp struct {
	Inode   uint64
	Size    int64
	Changed int64 // Changed is the ctime, in nanoseconds.
}

// StampOf returns the stamp of a file.
func StampOf(info fs.FileInfo) Stamp {
	s := Stamp{Size: info.Size()}
	if st, ok := info.Sys().(*syscall.Stat_t); ok {
		s.Inode = st.Ino
		s.Changed = changeTime(st)
	}
	return s
}

// StampAt is [StampOf] for what a system call returned.
func StampAt(st *unix.Stat_t) Stamp { return Stamp{st.Ino, st.Size, st.Ctim.Nano()} }
