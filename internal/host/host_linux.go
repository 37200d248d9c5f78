package host

import (
	"os/exec"
	"syscall"
)

func tryUserNamespace(guest string) error {
	cmd := exec.Command(guest, "find", "/")
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER}
	return cmd.Run()
}
