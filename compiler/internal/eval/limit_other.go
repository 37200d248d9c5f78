//go:build !linux || race

package eval

// limitAddressSpace leaves memory to the watchdog: macOS does not enforce
// RLIMIT_AS, and the race detector's shadow memory would exceed it.
func limitAddressSpace() {}
