package guest

import (
	"encoding/binary"
	"math"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A thread can have only one tracer, so the guest releases a thread that a debugger asks for. The thread keeps its
// filter, whose calls then stop for the debugger. But the guest still traces the debugger. It looks at each result of
// the debugger's wait4, and where that is such a stop, it has the debugger correct the call and wait again.

// makeWay releases the thread that a call of ptrace is about. It reports whether the caller is still to be resumed.
func (t *tracer) makeWay(caller, request, target int) bool {
	if request == unix.PTRACE_TRACEME {
		_ = ptrace(unix.PTRACE_DETACH, caller, 0)
		t.forget(caller)
		t.lent[caller] = loan{}
		return false
	}
	if _, known := t.lent[target]; !known {
		t.lent[target] = loan{debugger: caller}
	}
	// The kernel refuses a thread of the caller's own process, and one that this tracer does not have needs no release.
	if processOf(caller) == processOf(target) || ptrace(unix.PTRACE_INTERRUPT, target, 0) != nil {
		return true
	}
	t.waiting[target] = append(t.waiting[target], caller)
	return false
}

// takeBack follows a thread that a debugger has had, if the thread still lives.
func (t *tracer) takeBack(thread int) {
	delete(t.lent, thread)
	_ = t.follow(thread)
}

// noteRequest takes a call of ptrace, and may change it. It reports whether the caller is still to be resumed.
func (t *tracer) noteRequest(caller int, regs *unix.PtraceRegs) bool {
	request := int(regs.Rdi)
	target := int(int32(regs.Rsi))
	if request == unix.PTRACE_SEIZE || request == unix.PTRACE_SETOPTIONS {
		t.debuggers[caller] = debugger{followsChildren: regs.R10&followChildren != 0}
		if !t.debuggers[caller].followsChildren {
			regs.R10 |= followChildren // or else they would have no tracer
		}
		regs.R10 |= unix.PTRACE_O_TRACESECCOMP
	}
	switch request {
	case unix.PTRACE_TRACEME, unix.PTRACE_ATTACH, unix.PTRACE_SEIZE:
		return t.makeWay(caller, request, target)
	case unix.PTRACE_CONT, unix.PTRACE_SYSCALL, unix.PTRACE_SINGLESTEP:
		t.lent[target] = loan{debugger: caller, resume: request}
	case unix.PTRACE_DETACH:
		t.afterCall(caller, func() { t.takeBack(target) })
	}
	return true
}

// afterCall has then run when the call that a thread is about to make has ended.
func (t *tracer) afterCall(thread int, then func()) { t.watched[thread] = &watchedCall{then: then} }

// advanceCall takes the stop at the start or at the end of a watched call.
func (t *tracer) advanceCall(thread int) {
	call := t.watched[thread]
	if !call.begun {
		call.begun = true
		return
	}
	delete(t.watched, thread)
	call.then()
}

// screenWait is for a debugger whose wait4 has ended. It deals with the stops that the debugger has not asked for.
func (t *tracer) screenWait(debugger int) {
	d := detour{tracer: t, debugger: debugger}
	var word [4]byte
	if unix.PtraceGetRegs(debugger, &d.wait) != nil || int64(d.wait.Rax) <= 0 || !peek(debugger, d.wait.Rsi, word[:]) {
		return
	}
	c := change{pid: int(d.wait.Rax), status: unix.WaitStatus(binary.NativeEndian.Uint32(word[:]))}
	loan, known := t.lent[c.pid]
	resume := func() { d.request(loan.resume, c.pid, 0, d.end) }
	forked := c.event() == unix.PTRACE_EVENT_FORK || c.event() == unix.PTRACE_EVENT_VFORK || c.event() == unix.PTRACE_EVENT_CLONE
	switch {
	case !c.status.Stopped():
		delete(t.lent, c.pid)
	case c.event() == unix.PTRACE_EVENT_SECCOMP && loan.resume != 0:
		d.begin()
		d.correct(c.pid, resume)
	case t.debuggers[debugger].followsChildren:
	case forked && loan.resume != 0:
		d.begin()
		resume()
	case !known: // it is the new child
		d.begin()
		d.request(unix.PTRACE_DETACH, c.pid, 0, func() {
			t.takeBack(c.pid)
			d.end()
		})
	}
}

// A detour has a debugger make calls of ptrace for the guest, between one wait4 and the next.
type detour struct {
	tracer   *tracer
	debugger int
	wait     unix.PtraceRegs // the debugger's registers at the end of its wait4
	mask     uint64          // the debugger's own signal mask
}

// begin blocks the debugger's signals, so that it runs no code of its own.
func (d *detour) begin() {
	all := uint64(math.MaxUint64)
	signalMask(unix.PTRACE_GETSIGMASK, d.debugger, &d.mask)
	signalMask(unix.PTRACE_SETSIGMASK, d.debugger, &all)
}

// end has the debugger wait again.
func (d *detour) end() {
	signalMask(unix.PTRACE_SETSIGMASK, d.debugger, &d.mask)
	d.call(unix.SYS_WAIT4, d.wait)
}

// call puts the debugger back before the instruction with which it called wait4.
func (d *detour) call(number uint64, regs unix.PtraceRegs) {
	const instructionSize = 2
	regs.Rip -= instructionSize
	regs.Rax = number
	_ = unix.PtraceSetRegs(d.debugger, &regs)
}

// request has the debugger call ptrace, and runs then afterwards.
func (d *detour) request(request, thread int, data uint64, then func()) {
	regs := d.wait
	regs.Rdi = uint64(request)
	regs.Rsi = uint64(thread)
	regs.Rdx = 0
	regs.R10 = data
	d.call(unix.SYS_PTRACE, regs)
	d.tracer.afterCall(d.debugger, then)
}

// correct changes the call that one of the debugger's threads is about to make, and runs then afterwards.
// The thread's registers pass through the unused part of the debugger's stack.
func (d *detour) correct(thread int, then func()) {
	const redZone = 128 // what a function may use below the stack pointer
	var regs unix.PtraceRegs
	bytes := unsafe.Slice((*byte)(unsafe.Pointer(&regs)), unsafe.Sizeof(regs))
	address := d.wait.Rsp - redZone - uint64(len(bytes))
	d.request(unix.PTRACE_GETREGS, thread, address, func() {
		if !peek(d.debugger, address, bytes) || !d.tracer.correctCall(thread, &regs) {
			then()
			return
		}
		_, _ = unix.PtracePokeData(d.debugger, uintptr(address), bytes)
		d.request(unix.PTRACE_SETREGS, thread, address, then)
	})
}
