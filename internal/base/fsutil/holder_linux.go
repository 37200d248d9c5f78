package fsutil

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// suspendedHolder returns a process that holds the lock at path and is suspended, or 0.
func suspendedHolder(path string) int {
	locks, _ := os.ReadFile("/proc/locks") // Without it, no holder is known.
	seen := map[int]bool{}
	for line := range strings.Lines(string(locks)) {
		// The lines are as in proc_locks(5). Their device numbers are not those of stat on every file system.
		fields := strings.Fields(line)
		if len(fields) < 5 || fields[1] != "FLOCK" {
			continue
		}
		pid, _ := strconv.Atoi(fields[4])
		if !seen[pid] && isSuspended(pid) && hasLocked(pid, path) {
			return pid
		}
		seen[pid] = true
	}
	return 0
}

func isSuspended(pid int) bool {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)) // It may have ended.
	return strings.Contains(string(status), "\nState:\tT") || strings.Contains(string(status), "\nState:\tt")
}

func hasLocked(pid int, path string) bool {
	open, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid)) // The pattern is well formed.
	return slices.ContainsFunc(open, func(fd string) bool {
		info, _ := os.ReadFile(fmt.Sprintf("/proc/%d/fdinfo/%s", pid, filepath.Base(fd)))
		return strings.Contains(string(info), "\nlock:") && sameFile(fd, path)
	})
}
