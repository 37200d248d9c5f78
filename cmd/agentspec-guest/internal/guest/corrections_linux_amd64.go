package guest

import (
	"encoding/binary"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// On x86-64, a system call's number is in Orig_rax, its first arguments are in Rdi, Rsi, Rdx and R10, and its result is in Rax.

// examine takes a call that the filter has picked out. It reports whether the thread is still to be resumed.
func (t *tracer) examine(thread int) bool {
	var regs unix.PtraceRegs
	if unix.PtraceGetRegs(thread, &regs) != nil {
		return true
	}
	before := regs
	resume := true
	switch regs.Orig_rax {
	case unix.SYS_CLONE:
		regs.Rdi &^= unix.CLONE_UNTRACED // the new thread's calls of ptrace must reach the tracer
	case unix.SYS_PTRACE:
		resume = t.noteRequest(thread, &regs)
	case unix.SYS_WAIT4:
		if _, debugs := t.debuggers[thread]; debugs {
			t.afterCall(thread, func() { t.screenWait(thread) })
		}
	default:
		t.correctCall(thread, &regs)
	}
	if regs != before {
		_ = unix.PtraceSetRegs(thread, &regs)
	}
	return resume
}

// correctCall changes regs so that the call in them avoids gVisor's faults. It reports whether it has changed them.
func (t *tracer) correctCall(thread int, regs *unix.PtraceRegs) bool {
	before := *regs
	switch regs.Orig_rax {
	case unix.SYS_STATX:
		regs.Rdx &^= unix.AT_NO_AUTOMOUNT // gVisor mounts nothing by itself
	case unix.SYS_NEWFSTATAT:
		regs.R10 &^= unix.AT_NO_AUTOMOUNT
	case unix.SYS_WRITE, unix.SYS_WRITEV:
		if writesNothing(thread, before) && terminalOf(thread, regs.Rdi) != "" {
			regs.Orig_rax = unix.SYS_SCHED_YIELD // it returns 0; of a skipped call, strace would see only the end
		}
	case unix.SYS_IOCTL:
		switch uint32(regs.Rsi) {
		case unix.TCSETSF:
			regs.Rsi = unix.TCSETSW // the same, but that it keeps what was typed ahead
		case unix.TIOCSPGRP:
			t.noteForeground(thread, before)
		}
	}
	return *regs != before
}

// peek fills data from a stopped thread's memory, and reports whether it could.
func peek(thread int, address uint64, data []byte) bool {
	if _, err := unix.PtracePeekData(thread, uintptr(address), data); err == nil {
		return true
	}
	memory, err := os.Open(fmt.Sprintf("/proc/%d/mem", thread)) // a debugger has the thread
	if err != nil {
		return false
	}
	defer memory.Close()
	_, err = memory.ReadAt(data, int64(address))
	return err == nil
}

// writesNothing reports whether a call of write or writev has no bytes.
func writesNothing(thread int, regs unix.PtraceRegs) bool {
	const maxVectors, vectorSize, lengthAt = 1024, 16, 8
	count := regs.Rdx
	if regs.Orig_rax == unix.SYS_WRITE || count > maxVectors {
		return count == 0
	}
	for i := range count {
		var length [8]byte
		if !peek(thread, regs.Rsi+i*vectorSize+lengthAt, length[:]) || length != [8]byte{} {
			return false
		}
	}
	return true
}

// terminalOf returns the path of the terminal that a thread has open as fd, or "" if that is something else.
func terminalOf(thread int, fd uint64) string {
	path, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/%d", thread, int32(fd)))
	if path != "/dev/ptmx" && !strings.HasPrefix(path, "/dev/pts/") {
		return ""
	}
	return path
}

func (t *tracer) noteForeground(thread int, regs unix.PtraceRegs) {
	var group [4]byte
	if peek(thread, regs.Rdx, group[:]) {
		t.foreground[terminalOf(thread, regs.Rdi)] = int(int32(binary.NativeEndian.Uint32(group[:])))
	}
}

// deliverEnd makes a thread's read return nothing, if [tracer.offerEnd] has interrupted a read of the terminal.
func (t *tracer) deliverEnd(thread int) {
	const interrupted = -512 // ERESTARTSYS, with which the kernel would make the call again
	e := t.ends[thread]
	delete(t.ends, thread)
	var regs unix.PtraceRegs
	if e == nil || e.delivered == nil || unix.PtraceGetRegs(thread, &regs) != nil {
		return
	}
	reading := regs.Orig_rax == unix.SYS_READ || regs.Orig_rax == unix.SYS_READV
	if !reading || int64(regs.Rax) != interrupted || terminalOf(thread, regs.Rdi) != e.terminal {
		return
	}
	regs.Rax = 0
	if unix.PtraceSetRegs(thread, &regs) == nil {
		e.delivered <- struct{}{}
		e.delivered = nil
	}
}
