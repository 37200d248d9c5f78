package probe

import (
	"errors"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

func unprivileged() error {
	var sets [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
	sealed, _ := unix.PrctlRetInt(unix.PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0)
	nested := exec.Command("/proc/self/exe", "find", "/")
	nested.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWUSER}
	switch {
	case os.Geteuid() == 0:
		return errors.New("the command is root")
	case err != nil || sets != [2]unix.CapUserData{}:
		return errors.New("the command has capabilities")
	case sealed != 1:
		return errors.New("the command can gain privileges")
	case nested.Run() == nil:
		return errors.New("the command can make a user namespace")
	}
	return nil
}
