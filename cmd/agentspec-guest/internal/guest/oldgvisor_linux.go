package guest

import (
	"errors"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

// A gVisor from before February 2024, such as Debian 12's, fails ordinary programs in four ways:
//
//   - An empty write to a terminal never returns. Node makes one in execSync, and musl after a long message.
//   - statx and fstatat refuse AT_NO_AUTOMOUNT, which GNU ls -l and stat always pass.
//   - A terminal refuses TCSETSF, with which most password prompts turn off the echo.
//   - Ctrl-D on an empty line ends no read.
//
// There, a seccomp filter picks out those calls and the [tracer] corrects them. That reaches
// static programs too, and puts nothing in the image or in the command's environment.

// isOldGVisor looks for the fault that gVisor mended last, which is the empty write.
func isOldGVisor() bool {
	master, slave, err := pty.Open()
	if err != nil {
		return false
	}
	defer master.Close()
	defer slave.Close()
	fd := int(slave.Fd())
	if err := unix.SetNonblock(fd, true); err != nil {
		return false
	}
	_, err = unix.Write(fd, nil)
	return errors.Is(err, unix.EAGAIN)
}

// mendOldGVisor puts the calling thread under [oldGVisorRules].
func mendOldGVisor(e entry) error { return addFilter(oldGVisorRules(e)) }

// oldGVisorRules returns the filter's rules for a command. They ask the tracer as seldom as they can, since that is slow.
func oldGVisorRules(e entry) []rule {
	noLength := isZero(2)
	if !e.Traced {
		return []rule{{unix.SYS_WRITE, noLength, returnZero}, {unix.SYS_WRITEV, noLength, returnZero}}
	}
	rules := []rule{
		{unix.SYS_WRITE, noLength, askTracer}, // on a socket, it is an empty datagram
		{unix.SYS_WRITEV, noLength, askTracer},
		{unix.SYS_STATX, hasBits(2, unix.AT_NO_AUTOMOUNT), askTracer},
		{unix.SYS_NEWFSTATAT, hasBits(3, unix.AT_NO_AUTOMOUNT), askTracer},
		{unix.SYS_IOCTL, equals(1, unix.TCSETSF), askTracer},

		// These are the calls of a debugger, and of the thread with which a sanitizer looks for leaks.
		{unix.SYS_WAIT4, hasBits(2, unix.WALL), askTracer},
		{unix.SYS_CLONE, hasBits(0, unix.CLONE_UNTRACED), askTracer},
	}
	for _, request := range []uint32{
		unix.PTRACE_TRACEME, unix.PTRACE_ATTACH, unix.PTRACE_SEIZE, unix.PTRACE_SETOPTIONS, unix.PTRACE_DETACH,
		unix.PTRACE_CONT, unix.PTRACE_SYSCALL, unix.PTRACE_SINGLESTEP,
	} {
		rules = append(rules, rule{unix.SYS_PTRACE, equals(0, request), askTracer})
	}
	if e.Terminal != nil {
		// The lengths are in memory, where a filter cannot look.
		standardStream := atMost(0, 2)
		rules = append(rules, rule{unix.SYS_WRITEV, standardStream, askTracer})
	}
	if e.Terminal != nil && e.Beside {
		rules = append(rules, rule{unix.SYS_IOCTL, equals(1, unix.TIOCSPGRP), askTracer})
	}
	return rules
}
