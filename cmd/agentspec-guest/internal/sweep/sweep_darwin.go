package sweep

import (
	"os"

	"golang.org/x/sys/unix"
)

// processes returns the arguments and the first environment of each of the user's processes.
func processes() map[int][]byte {
	all := map[int][]byte{}
	list, _ := unix.SysctlKinfoProcSlice("kern.proc.uid", os.Geteuid())
	for _, p := range list {
		all[int(p.Proc.P_pid)], _ = unix.SysctlRaw("kern.procargs2", int(p.Proc.P_pid))
	}
	return all
}
