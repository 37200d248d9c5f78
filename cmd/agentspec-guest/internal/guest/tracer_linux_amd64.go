package guest

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// follow starts to trace a process's main thread, and all that it starts.
func (t *tracer) follow(pid int) error {
	if !t.started {
		runtime.LockOSThread()
		t.started = true
	}
	const options = unix.PTRACE_O_TRACESECCOMP | unix.PTRACE_O_TRACEFORK | unix.PTRACE_O_TRACEVFORK | unix.PTRACE_O_TRACECLONE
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
	if !c.status.Stopped() || c.event() != 0 {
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
	switch c.event() {
	case unix.PTRACE_EVENT_SECCOMP:
		resume := t.correct(thread)
		if !resume {
			return true
		}
	case unix.PTRACE_EVENT_STOP:
		t.deliverEnd(thread)
	}
	switch {
	case t.debuggers[thread] != nil:
		_ = ptrace(unix.PTRACE_DETACH, thread, signal)
		t.forget(thread)
		return true
	case c.event() == unix.PTRACE_EVENT_STOP && isStopSignal(c.status.StopSignal()):
		t.keepStopped(thread)
		return false
	}
	return ptrace(unix.PTRACE_CONT, thread, signal) == nil
}

// forget lets the debuggers go on that waited for a thread which is now gone or released.
func (t *tracer) forget(thread int) {
	for _, debugger := range t.debuggers[thread] {
		_ = ptrace(unix.PTRACE_CONT, debugger, 0)
	}
	delete(t.debuggers, thread)
	delete(t.ends, thread)
	delete(t.jobs, thread)
	delete(t.searching, thread)
}

// makeWay releases the thread that a call of ptrace is about, since a thread can have only one tracer.
// It reports whether the caller is still to be resumed.
func (t *tracer) makeWay(caller, request, target int) bool {
	if request == unix.PTRACE_TRACEME {
		_ = ptrace(unix.PTRACE_DETACH, caller, 0)
		t.forget(caller)
		return false
	}
	// The kernel refuses a thread of the caller's own process, and one that this tracer does not have needs no release.
	if processOf(caller) == processOf(target) || ptrace(unix.PTRACE_INTERRUPT, target, 0) != nil {
		return true
	}
	t.debuggers[target] = append(t.debuggers[target], caller)
	return false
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
