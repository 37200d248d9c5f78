// Package memory tunes the collector for a program that mostly ends within a second, and sometimes idles for a day.
// It imports little, so that it is initialized before the libraries whose own initializers fill the heap.
package memory

import (
	"os"
	"runtime/debug"
	"time"
)

// startingPercent puts the first collection at 32 MiB, which a short command never reaches. At Go's 4 MiB it would cost a quarter of the start.
const startingPercent = 800

var usualPercent int

func init() {
	usualPercent = debug.SetGCPercent(startingPercent)
}

// SettleLater goes back to the usual collector once the start is over, and from time to time gives back what is no longer used.
func SettleLater() {
	if os.Getenv("GOGC") != "" {
		debug.SetGCPercent(usualPercent)
	}
	go func() {
		for wait := time.Second; wait < time.Hour; wait *= 4 {
			time.Sleep(wait)
			debug.SetGCPercent(usualPercent)
			debug.FreeOSMemory()
			unmapProgram()
		}
	}()
}
