// Package seccomp holds the profile of the targets that share a kernel with their host.
package seccomp

import (
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// Linux's numbers, which are the same on amd64 and arm64. They are spelled out
// because an artifact is also built on other systems.
const (
	errPermission = 1  // EPERM
	errNoSyscall  = 38 // ENOSYS

	// CLONE_NEWNS, NEWCGROUP, NEWUTS, NEWIPC, NEWPID and NEWNET. The guest needs
	// CLONE_NEWUSER once, and then refuses it to the command with a filter of its own.
	namespaceFlags = 0x00020000 | 0x02000000 | 0x04000000 | 0x08000000 | 0x20000000 | 0x40000000
)

// allowed holds the system calls of ordinary programs, a group to an entry. A
// runtime skips the names that its architecture lacks.
var allowed = []string{
	// Reading and writing.
	`read readv pread64 preadv preadv2 write writev pwrite64 pwritev pwritev2 lseek sendfile copy_file_range splice tee
	 readahead fadvise64 fallocate truncate ftruncate fsync fdatasync sync syncfs sync_file_range
	 io_setup io_destroy io_submit io_cancel io_getevents io_pgetevents`,
	// Descriptors, and waiting on them.
	`open openat creat close close_range dup dup2 dup3 fcntl flock ioctl pipe pipe2 memfd_create eventfd eventfd2
	 select pselect6 poll ppoll epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2
	 inotify_init inotify_init1 inotify_add_watch inotify_rm_watch`,
	// Names and attributes.
	`access faccessat faccessat2 stat lstat fstat newfstatat statx statfs fstatfs getdents getdents64 getcwd chdir fchdir
	 mkdir mkdirat rmdir mknod mknodat link linkat symlink symlinkat readlink readlinkat unlink unlinkat
	 rename renameat renameat2 chmod fchmod fchmodat fchmodat2 chown fchown lchown fchownat umask
	 utime utimes futimesat utimensat getxattr lgetxattr fgetxattr listxattr llistxattr flistxattr
	 setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr`,
	// Memory.
	`brk mmap munmap mremap mprotect msync madvise mincore mlock mlock2 mlockall munlock munlockall membarrier mseal
	 get_mempolicy pkey_alloc pkey_free pkey_mprotect map_shadow_stack`,
	// Processes and threads. Tracing reaches only the command's own.
	`fork vfork execve execveat exit exit_group wait4 waitid getpid getppid gettid getpgid getpgrp setpgid getsid setsid
	 set_tid_address set_robust_list get_robust_list rseq futex futex_waitv arch_prctl prctl pidfd_open pidfd_getfd
	 getrlimit setrlimit prlimit64 getrusage ptrace process_vm_readv process_vm_writev`,
	// Scheduling and time.
	`sched_yield sched_getaffinity sched_setaffinity sched_getattr sched_setattr sched_getparam sched_setparam
	 sched_getscheduler sched_setscheduler sched_get_priority_max sched_get_priority_min sched_rr_get_interval
	 getpriority setpriority ioprio_get ioprio_set getcpu time times gettimeofday clock_gettime clock_getres
	 nanosleep clock_nanosleep alarm getitimer setitimer timer_create timer_delete timer_gettime timer_settime
	 timer_getoverrun timerfd_create timerfd_gettime timerfd_settime`,
	// Signals.
	`kill tkill tgkill pidfd_send_signal pause sigaltstack signalfd signalfd4 restart_syscall rt_sigaction rt_sigprocmask
	 rt_sigpending rt_sigsuspend rt_sigtimedwait rt_sigreturn rt_sigqueueinfo rt_tgsigqueueinfo`,
	// Identity, and giving up more of it.
	`getuid geteuid getresuid getgid getegid getresgid getgroups setuid setreuid setresuid setfsuid setgid setregid
	 setresgid setfsgid setgroups capget capset seccomp landlock_create_ruleset landlock_add_rule landlock_restrict_self
	 uname sysinfo getrandom`,
	// Sockets that exist, and System V and POSIX IPC.
	`socketpair bind listen accept accept4 connect shutdown getsockname getpeername getsockopt setsockopt
	 sendto sendmsg sendmmsg recvfrom recvmsg recvmmsg shmget shmat shmdt shmctl semget semop semtimedop semctl
	 msgget msgsnd msgrcv msgctl mq_open mq_unlink mq_timedsend mq_timedreceive mq_notify mq_getsetattr`,
}

// Profile returns the seccomp profile. Every system call that it does not list looks absent from the kernel,
// so that a C library falls back on an older call. It names no architecture, which leaves only the native one.
func Profile() *specs.LinuxSeccomp {
	profile := &specs.LinuxSeccomp{DefaultAction: specs.ActErrno, DefaultErrnoRet: new(uint(errNoSyscall))}
	allow := func(names []string, args ...specs.LinuxSeccompArg) {
		profile.Syscalls = append(profile.Syscalls, specs.LinuxSyscall{Names: names, Action: specs.ActAllow, Args: args})
	}
	allow(slices.Sorted(strings.FieldsSeq(strings.Join(allowed, " "))))
	allow([]string{"clone"}, specs.LinuxSeccompArg{Op: specs.OpMaskedEqual, Value: namespaceFlags})
	// AF_UNIX, AF_INET, AF_INET6 and AF_NETLINK. Others, such as AF_VSOCK, reach past a network namespace.
	for _, family := range []uint64{1, 2, 10, 16} {
		allow([]string{"socket"}, specs.LinuxSeccompArg{Op: specs.OpEqualTo, Value: family})
	}
	// The default, ADDR_NO_RANDOMIZE for debuggers, and the query.
	for _, persona := range []uint64{0, 0x40000, 0xffffffff} {
		allow([]string{"personality"}, specs.LinuxSeccompArg{Op: specs.OpEqualTo, Value: persona})
	}
	profile.Syscalls = append(profile.Syscalls, specs.LinuxSyscall{
		Names:  []string{"chroot", "mount", "setns", "umount2", "unshare"},
		Action: specs.ActErrno, ErrnoRet: new(uint(errPermission)),
	})
	return profile
}

// newer are the system calls since Linux 5.1, for which libraries fall back on older ones if the kernel seems to lack them.
const newer = `pidfd_send_signal io_uring_setup io_uring_enter io_uring_register open_tree move_mount fsopen fsconfig fsmount fspick
	pidfd_open clone3 close_range openat2 pidfd_getfd faccessat2 process_madvise epoll_pwait2 mount_setattr quotactl_fd memfd_secret
	process_mrelease futex_waitv set_mempolicy_home_node cachestat fchmodat2 map_shadow_stack futex_wake futex_wait futex_requeue
	statmount listmount lsm_get_self_attr lsm_set_self_attr lsm_list_modules mseal setxattrat getxattrat listxattrat removexattrat`

// Absent returns the rule that makes the newer calls look absent, for a runtime that would answer an unlisted one with EPERM.
func Absent() specs.LinuxSyscall {
	listed := strings.Fields(strings.Join(allowed, " "))
	names := slices.DeleteFunc(strings.Fields(newer), func(name string) bool { return slices.Contains(listed, name) })
	return specs.LinuxSyscall{Names: names, Action: specs.ActErrno, ErrnoRet: new(uint(errNoSyscall))}
}
