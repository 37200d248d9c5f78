package sweep

import (
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

func processes() (all []process) {
	list, _ := unix.SysctlKinfoProcSlice("kern.proc.uid", os.Geteuid())
	for _, p := range list {
		pid := int(p.Proc.P_pid)
		environment, _ := unix.SysctlRaw("kern.procargs2", pid)
		all = append(all, process{pid, environment, p.Eproc.Ppid == 1, func() string { return workingDir(pid) }})
	}
	return all
}

// workingDir returns "" if it cannot be told. See proc_vnodepathinfo in XNU's bsd/sys/proc_info.h.
func workingDir(pid int) string {
	const (
		callPIDInfo   = 2
		vnodePathInfo = 9
	)
	var info [2]struct { // the working directory, and the root
		_    [152]byte
		path [1024]byte
	}
	_, _, _ = syscall.Syscall6(syscall.SYS_PROC_INFO, callPIDInfo, uintptr(pid), vnodePathInfo, 0,
		uintptr(unsafe.Pointer(&info)), unsafe.Sizeof(info))
	return unix.ByteSliceToString(info[0].path[:])
}
