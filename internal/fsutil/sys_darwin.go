package fsutil

import "syscall"

// SyncFS flushes the file system that holds dir.
func SyncFS(string) error { return syscall.Sync() }

func changeTime(st *syscall.Stat_t) int64 { return st.Ctimespec.Nano() }

// StampsHold reports whether every write to a file in dir changes its [Stamp].
func StampsHold(string) bool { return true }
