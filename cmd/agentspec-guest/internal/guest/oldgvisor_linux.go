package guest

import (
	"errors"
	"slices"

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

// oldGVisorRules returns the filter's rules for a command. Since a debugger takes the tracer's
// place, they ask the tracer as seldom as they can about calls that would have worked.
func oldGVisorRules(e entry) []rule {
	standardStream := atMost(0, 2)
	noLength := isZero(2)
	otherEmptyWrite := returnZero
	if e.Traced {
		otherEmptyWrite = askTracer // on a socket, it is an empty datagram
	}
	rules := []rule{
		{unix.SYS_WRITE, slices.Concat(noLength, standardStream), returnZero},
		{unix.SYS_WRITE, noLength, otherEmptyWrite},
		{unix.SYS_WRITEV, noLength, returnZero},
	}
	if !e.Traced {
		return rules
	}
	rules = append(rules,
		rule{unix.SYS_STATX, hasBits(2, unix.AT_NO_AUTOMOUNT), askTracer},
		rule{unix.SYS_NEWFSTATAT, hasBits(3, unix.AT_NO_AUTOMOUNT), askTracer},
		rule{unix.SYS_IOCTL, equals(1, unix.TCSETSF), askTracer},

		// The tracer must make way for a debugger, and for the thread with which a sanitizer looks for leaks.
		rule{unix.SYS_PTRACE, equals(0, unix.PTRACE_TRACEME), askTracer},
		rule{unix.SYS_PTRACE, equals(0, unix.PTRACE_ATTACH), askTracer},
		rule{unix.SYS_PTRACE, equals(0, unix.PTRACE_SEIZE), askTracer},
		rule{unix.SYS_CLONE, hasBits(0, unix.CLONE_UNTRACED), askTracer},
	)
	if e.Terminal != nil {
		// The lengths are in memory, where a filter cannot look.
		rules = append(rules, rule{unix.SYS_WRITEV, standardStream, askTracer})
	}
	if e.Terminal != nil && e.Beside {
		rules = append(rules, rule{unix.SYS_IOCTL, equals(1, unix.TIOCSPGRP), askTracer})
	}
	return rules
}
