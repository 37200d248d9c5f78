package sandbox

import (
	"io"
	"os"
	"reflect"
	"sync/atomic"
	"time"
)

// lastWriteGrace is how long the end of a session waits for a write that a caller's writer is blocking.
const lastWriteGrace = time.Second

// A gatedWriter passes on one write at a time, and none once it is closed.
// The output of a sandbox that was stopped by force can still be on its way when the session ends.
type gatedWriter struct {
	to     io.Writer
	turn   chan struct{}
	closed atomic.Bool
}

func (g *gatedWriter) Write(p []byte) (int, error) {
	g.turn <- struct{}{}
	defer func() { <-g.turn }()
	if g.closed.Load() {
		return len(p), nil
	}
	return g.to.Write(p)
}

func (g *gatedWriter) close() {
	g.closed.Store(true)
	select {
	case g.turn <- struct{}{}:
		<-g.turn
	case <-time.After(lastWriteGrace):
	}
}

// gate returns what a session writes to in the place of w. A file needs no gate, and must stay recognizable as a terminal.
func gate(w io.Writer) (gated io.Writer, closeGate func()) {
	switch w.(type) {
	case nil:
		return io.Discard, func() {}
	case *os.File:
		return w, func() {}
	}
	g := &gatedWriter{to: w, turn: make(chan struct{}, 1)}
	return g, g.close
}

// GateOutput returns what a command writes to in the place of two writers of a caller's, either of which may be nil.
// No write to them begins after closeGates. If they are the same one, they share a gate.
func GateOutput(stdout, stderr io.Writer) (out, errs io.Writer, closeGates func()) {
	out, closeOut := gate(stdout)
	if reflect.ValueOf(stdout).Comparable() && stdout == stderr {
		return out, out, closeOut
	}
	errs, closeErr := gate(stderr)
	return out, errs, func() {
		closeOut()
		closeErr()
	}
}
