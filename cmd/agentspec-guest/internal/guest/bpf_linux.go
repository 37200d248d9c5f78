package guest

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// The offsets in the data that a filter reads. See seccomp(2).
const (
	numberAt    = 0
	archAt      = 4
	argumentsAt = 16
)

// A rule gives its verdict on a system call whose arguments meet all its conditions.
type rule struct {
	syscall    uint32
	conditions []condition
	verdict    uint32
}

// A condition compares 32 bits of a call's arguments with a value.
type condition struct {
	offset     uint32
	comparison uint16 // one of BPF's jumps
	value      uint32
	negated    bool
}

func lowHalf(argument uint32) uint32 { return argumentsAt + 8*argument }

func hasBits(argument, bits uint32) []condition {
	return []condition{{offset: lowHalf(argument), comparison: unix.BPF_JSET, value: bits}}
}

func equals(argument, value uint32) []condition {
	return []condition{{offset: lowHalf(argument), comparison: unix.BPF_JEQ, value: value}}
}

func atMost(argument, value uint32) []condition {
	return []condition{{offset: lowHalf(argument), comparison: unix.BPF_JGT, value: value, negated: true}}
}

// isZero, unlike the other conditions, looks at all 64 bits.
func isZero(argument uint32) []condition {
	return append(equals(argument, 0), condition{offset: lowHalf(argument) + 4, comparison: unix.BPF_JEQ})
}

func load(offset uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
}

func jump(comparison uint16, value uint32, ifTrue, ifFalse uint8) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_JMP | comparison | unix.BPF_K, K: value, Jt: ifTrue, Jf: ifFalse}
}

func verdict(action uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: action}
}

// compile returns the rule's instructions. They expect the call's number in the accumulator, and leave it there.
func (r rule) compile() []unix.SockFilter {
	var body []unix.SockFilter
	for i, c := range r.conditions {
		pastVerdict := uint8(2*(len(r.conditions)-i) - 1)
		test := jump(c.comparison, c.value, 0, pastVerdict)
		if c.negated {
			test = jump(c.comparison, c.value, pastVerdict, 0)
		}
		body = append(body, load(c.offset), test)
	}
	body = append(body, verdict(r.verdict))
	if len(r.conditions) > 0 {
		body = append(body, load(numberAt))
	}
	return append([]unix.SockFilter{jump(unix.BPF_JEQ, r.syscall, 0, uint8(len(body)))}, body...)
}

// compileFilter returns a filter of rules, of which the first that matches decides.
// It allows any other call of this architecture, and none of another.
func compileFilter(rules []rule) *unix.SockFprog {
	const x32Bit = 0x40000000
	program := []unix.SockFilter{
		load(archAt), jump(unix.BPF_JEQ, auditArch, 1, 0), verdict(absent),
		load(numberAt), jump(unix.BPF_JSET, x32Bit, 0, 1), verdict(absent),
	}
	for _, r := range rules {
		program = append(program, r.compile()...)
	}
	program = append(program, verdict(unix.SECCOMP_RET_ALLOW))
	return &unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]}
}

// addFilter puts the calling thread under rules.
func addFilter(rules []rule) error {
	filter := compileFilter(rules)
	_, _, errno := unix.Syscall(unix.SYS_PRCTL, unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, uintptr(unsafe.Pointer(filter)))
	if errno != 0 {
		return errno
	}
	return nil
}
