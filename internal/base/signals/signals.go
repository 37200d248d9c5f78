// Package signals catches signals without undoing nohup.
package signals

import (
	"os"
	"os/signal"
)

// Notify is [signal.Notify] for those of the signals that were not ignored when the program started.
func Notify(c chan<- os.Signal, list ...os.Signal) {
	for _, s := range list {
		if !signal.Ignored(s) {
			signal.Notify(c, s)
		}
	}
}
