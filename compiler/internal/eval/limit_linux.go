//go:build !race

package eval

import (
	"fmt"
	"os"
	"syscall"
)

// limitAddressSpace stops one huge allocation, which could be filled before the
// watchdog next looks. The Go runtime has already reserved far more than it
// uses, so the limit is on growth. Where it cannot be set, the watchdog remains.
func limitAddressSpace() {
	statm, err := os.ReadFile("/proc/self/statm")
	if err != nil {
		return
	}
	var pages uint64
	if _, err := fmt.Sscan(string(statm), &pages); err != nil {
		return
	}
	limit := pages*uint64(os.Getpagesize()) + maxHeap
	_ = syscall.Setrlimit(syscall.RLIMIT_AS, &syscall.Rlimit{Cur: limit, Max: limit})
}
