package guest

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// A traced thread shows the tracer a stop signal before it acts on it. If SIGCONT comes in between, gVisor
// stops the process all the same, and nothing would ever wake it. So the tracer looks for such a SIGCONT,
// and sends it again. Either another thread has taken it meanwhile, or it is still pending.

func isStopSignal(signal unix.Signal) bool {
	return signal == unix.SIGSTOP || signal == unix.SIGTSTP || signal == unix.SIGTTIN || signal == unix.SIGTTOU
}

// noteJobSignals looks through changes that were collected together, which come in no order.
func (t *tracer) noteJobSignals(changes []change) {
	continued := map[int]bool{}
	for _, c := range changes {
		if c.signal() != unix.SIGCONT {
			continue
		}
		process := processOf(c.pid)
		if t.jobs[process].stopped { // this SIGCONT has done its work
			delete(t.jobs, process)
		} else {
			continued[process] = true
		}
	}
	for _, c := range changes {
		if isStopSignal(c.signal()) {
			t.jobs[processOf(c.pid)] = job{stopper: c.pid}
		}
	}
	for process := range continued {
		if j, known := t.jobs[process]; known {
			j.continued = true
			t.jobs[process] = j
		}
	}
}

// keepStopped is for a thread whose process a signal has stopped.
func (t *tracer) keepStopped(thread int) {
	process := processOf(thread)
	if j := t.jobs[process]; j.stopper == thread {
		t.jobs[process] = job{stopped: true}
		if j.continued {
			_ = unix.Kill(process, unix.SIGCONT)
		} else if t.startSearch(thread) {
			return
		}
	}
	_ = ptrace(unix.PTRACE_LISTEN, thread, 0)
}

// startSearch has a stopped thread take a pending SIGCONT, which gVisor shows in no other way. If there is none,
// it takes the harmless SIGWINCH that is sent here, whose number is higher. In neither case does it run any code.
func (t *tracer) startSearch(thread int) bool {
	var mask uint64
	if !signalMask(unix.PTRACE_GETSIGMASK, thread, &mask) {
		return false
	}
	allOthers := ^uint64(1<<(unix.SIGCONT-1) | 1<<(unix.SIGWINCH-1))
	if !signalMask(unix.PTRACE_SETSIGMASK, thread, &allOthers) {
		return false
	}
	t.searching[thread] = mask
	_ = unix.Kill(thread, unix.SIGWINCH)
	_ = ptrace(unix.PTRACE_CONT, thread, 0)
	return true
}

// endSearch takes a thread's next stop after [tracer.startSearch], and returns the signal that it is to get.
func (t *tracer) endSearch(thread int, signal unix.Signal) unix.Signal {
	mask, searching := t.searching[thread]
	if !searching {
		return signal
	}
	delete(t.searching, thread)
	signalMask(unix.PTRACE_SETSIGMASK, thread, &mask)
	if signal == unix.SIGCONT {
		_ = unix.Kill(thread, unix.SIGCONT)
		return 0
	}
	_ = ptrace(unix.PTRACE_INTERRUPT, thread, 0) // which brings it back to the stop
	return signal
}

func signalMask(request uintptr, thread int, mask *uint64) bool {
	_, _, errno := unix.Syscall6(unix.SYS_PTRACE, request, uintptr(thread), unsafe.Sizeof(*mask), uintptr(unsafe.Pointer(mask)), 0, 0)
	return errno == 0
}
