package guest

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

const (
	followChildren = unix.PTRACE_O_TRACEFORK | unix.PTRACE_O_TRACEVFORK | unix.PTRACE_O_TRACECLONE
	callStop       = unix.SIGTRAP | 0x80 // with PTRACE_O_TRACESYSGOOD, the start or the end of a call
)

// follow starts to trace a thread, and all that it starts.
func (t *tracer) follow(pid int) error {
	if !t.started {
		runtime.LockOSThread()
		t.started = true
	}
	// An exec ends a process's other threads, which stay until the tracer has reaped them. On gVisor, a second exec
	// before that waits for them for ever. So a process stops after each exec, and they are reaped before it goes on.
	const options = unix.PTRACE_O_TRACESECCOMP | unix.PTRACE_O_TRACESYSGOOD | unix.PTRACE_O_TRACEEXEC | followChildren
	return ptrace(unix.PTRACE_SEIZE, pid, options)
}

func ptrace(request, thread, data int) error {
	_, _, errno := unix.Syscall6(unix.SYS_PTRACE, uintptr(request), uintptr(thread), 0, uintptr(data), 0, 0)
	if errno != 0 {
		return errno
	}
	return nil
}

// event returns the PTRACE_EVENT at which a thread has stopped, or 0.
func (c change) event() int { return int(c.status >> 16) }

// signal returns the signal that a thread is about to get, or 0.
func (c change) signal() unix.Signal {
	if !c.status.Stopped() || c.event() != 0 || c.status.StopSignal() == callStop {
		return 0
	}
	return c.status.StopSignal()
}

// sift deals with the stops that are for the tracer's sake. It returns the other changes: ends, and stops by a signal.
func (t *tracer) sift(changes []change) []change {
	if !t.started {
		return changes
	}
	t.noteJobSignals(changes)
	return slices.DeleteFunc(changes, t.handle)
}

// handle reports whether a change was for the tracer's sake. A thread can be killed at any time, so requests may fail.
func (t *tracer) handle(c change) bool {
	thread := c.pid
	if !c.status.Stopped() {
		t.forget(thread)
		return false
	}
	signal := int(t.endSearch(thread, c.signal()))
	switch {
	case c.status.StopSignal() == callStop:
		t.advanceCall(thread)
	case c.event() == unix.PTRACE_EVENT_SECCOMP && t.watched[thread] == nil:
		resume := t.examine(thread)
		if !resume {
			return true
		}
	case c.event() == unix.PTRACE_EVENT_STOP:
		t.deliverEnd(thread)
	}
	request := unix.PTRACE_CONT
	if t.watched[thread] != nil {
		request = unix.PTRACE_SYSCALL
	}
	switch {
	case t.waiting[thread] != nil && t.watched[thread] == nil:
		_ = ptrace(unix.PTRACE_DETACH, thread, signal)
		t.forget(thread)
		return true
	case c.event() == unix.PTRACE_EVENT_STOP && isStopSignal(c.status.StopSignal()):
		t.keepStopped(thread)
		return false
	}
	return ptrace(request, thread, signal) == nil
}

// forget is for a thread that is gone or released. It lets the debuggers go on that waited for the thread,
// and takes back the threads that it debugged.
func (t *tracer) forget(thread int) {
	for _, debugger := range t.waiting[thread] {
		_ = ptrace(unix.PTRACE_CONT, debugger, 0)
	}
	for debugged, loan := range t.lent {
		if loan.debugger == thread {
			t.takeBack(debugged)
		}
	}
	delete(t.waiting, thread)
	delete(t.debuggers, thread)
	delete(t.watched, thread)
	delete(t.ends, thread)
	delete(t.jobs, thread)
	delete(t.searching, thread)
}

// offerEnd interrupts the threads of a process group, so that [tracer.deliverEnd] can look at each.
func (t *tracer) offerEnd(group int, e *endOfInput) {
	processes, _ := filepath.Glob("/proc/[0-9]*")
	for _, process := range processes {
		pid, _ := strconv.Atoi(filepath.Base(process))
		if its, err := unix.Getpgid(pid); err != nil || its != group {
			continue
		}
		threads, _ := os.ReadDir(process + "/task")
		for _, entry := range threads {
			thread, _ := strconv.Atoi(entry.Name())
			if ptrace(unix.PTRACE_INTERRUPT, thread, 0) == nil {
				t.ends[thread] = e
			}
		}
	}
}
