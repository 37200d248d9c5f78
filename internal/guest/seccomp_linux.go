package guest

import (
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A refusal fails a system call if one argument has any of some bits set.
type refusal struct {
	syscall, argument, bits uint32
}

// refusals is what the runtime's profile cannot refuse. The guest needs one user
// namespace, and the command must have no more: in one, it would hold every
// capability. And a set-user-id file in a writable mount would be, on the host,
// a way to become the caller.
var refusals = slices.Concat(namespaceRefusals, legacyRefusals, []refusal{
	{unix.SYS_FCHMOD, 1, unix.S_ISUID},
	{unix.SYS_FCHMODAT, 2, unix.S_ISUID},
	{unix.SYS_FCHMODAT2, 2, unix.S_ISUID},
	{unix.SYS_OPENAT, 3, unix.S_ISUID},
	{unix.SYS_MKNODAT, 2, unix.S_ISUID},
})

var namespaceRefusals = []refusal{{unix.SYS_CLONE, 0, unix.CLONE_NEWUSER}, {unix.SYS_UNSHARE, 0, unix.CLONE_NEWUSER}}

// pretended are the calls that succeed for setup without doing anything. Its namespace
// has one user, and packages expect to give files to others, and to become them.
var pretended = slices.Concat(legacyPretended, []uint32{
	unix.SYS_FCHOWN, unix.SYS_FCHOWNAT, unix.SYS_SETUID, unix.SYS_SETGID, unix.SYS_SETREUID, unix.SYS_SETREGID, unix.SYS_SETRESUID, unix.SYS_SETRESGID,
	unix.SYS_SETGROUPS, unix.SYS_CAPSET, unix.SYS_SETXATTR, unix.SYS_LSETXATTR, unix.SYS_FSETXATTR,
})

// restrictSyscalls adds a filter to the calling thread. See seccomp(2) for the data's layout.
func restrictSyscalls(refusals []refusal, pretended []uint32) error {
	const (
		numberAt, archAt, argumentsAt = 0, 4, 16
		x32Bit                        = 0x40000000
	)
	load := func(offset uint32) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
	}
	jump := func(test uint16, k uint32, ifTrue, ifFalse uint8) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_JMP | test | unix.BPF_K, K: k, Jt: ifTrue, Jf: ifFalse}
	}
	verdict := func(k uint32) unix.SockFilter { return unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: k} }
	allow := verdict(unix.SECCOMP_RET_ALLOW)
	absent := verdict(unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS))
	denied := verdict(unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM))

	program := []unix.SockFilter{
		load(archAt), jump(unix.BPF_JEQ, auditArch, 1, 0), absent,
		load(numberAt), jump(unix.BPF_JSET, x32Bit, 0, 1), absent,
		// These two take their flags in memory, where a filter cannot look. Callers fall back on the older calls.
		jump(unix.BPF_JEQ, unix.SYS_CLONE3, 0, 1), absent,
		jump(unix.BPF_JEQ, unix.SYS_OPENAT2, 0, 1), absent,
	}
	for _, number := range pretended {
		program = append(program, jump(unix.BPF_JEQ, number, 0, 1), verdict(unix.SECCOMP_RET_ERRNO))
	}
	for _, r := range refusals {
		program = append(program, jump(unix.BPF_JEQ, r.syscall, 0, 4),
			load(argumentsAt+8*r.argument), jump(unix.BPF_JSET, r.bits, 0, 1), denied, allow)
	}
	program = append(program, allow)
	filter := unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]}
	if _, _, errno := unix.Syscall(unix.SYS_PRCTL, unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, uintptr(unsafe.Pointer(&filter))); errno != 0 {
		return errno
	}
	return nil
}
