package guest

import (
	"slices"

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

// The verdicts of a filter.
const (
	absent     = unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)
	denied     = unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)
	returnZero = uint32(unix.SECCOMP_RET_ERRNO)
	askTracer  = uint32(unix.SECCOMP_RET_TRACE) // with no tracer, the call is absent
)

// restrictSyscalls adds a filter to the calling thread.
func restrictSyscalls(refusals []refusal, pretended []uint32) error {
	// These two take their flags in memory, where a filter cannot look. Callers fall back on the older calls.
	rules := []rule{{unix.SYS_CLONE3, nil, absent}, {unix.SYS_OPENAT2, nil, absent}}
	for _, number := range pretended {
		rules = append(rules, rule{number, nil, returnZero})
	}
	for _, r := range refusals {
		rules = append(rules, rule{r.syscall, hasBits(r.argument, r.bits), denied})
	}
	return addFilter(rules)
}
