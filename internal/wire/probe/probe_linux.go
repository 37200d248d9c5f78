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
	switch {
	case os.Geteuid() == 0:
		return errors.New("the command is root")
	case err != nil || sets != [2]unix.CapUserData{}:
		return errors.New("the command has capabilities")
	case sealed != 1:
		return errors.New("the command can gain privileges")
	case canMake(unix.CLONE_NEWUSER):
		return errors.New("the command can make a user namespace")
	}
	return nil
}

// onlyPretendRoot checks that root has none of the means by which it could undo a mount or reach the guest.
func onlyPretendRoot() error {
	const forbidden = 1<<unix.CAP_SYS_ADMIN | 1<<unix.CAP_NET_ADMIN | 1<<unix.CAP_SYS_PTRACE | 1<<unix.CAP_MKNOD | 1<<unix.CAP_SETFCAP
	var sets [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
	switch {
	case os.Geteuid() != 0:
		return errors.New("the command is not root")
	case err != nil || sets[0].Permitted&forbidden != 0:
		return errors.New("the command has capabilities over more than files")
	case canMake(unix.CLONE_NEWUSER) || canMake(unix.CLONE_NEWNS):
		return errors.New("the command can make a namespace")
	case canOpen("/proc/1/mem") || canOpen("/proc/1/fd/0"):
		return errors.New("the command can reach the guest's memory or its channel")
	case canSetUserID():
		return errors.New("the command can make a set-user-id file")
	}
	return nil
}

func canMake(namespace uintptr) bool {
	nested := exec.Command("/proc/self/exe", "find", "/")
	nested.SysProcAttr = &syscall.SysProcAttr{Cloneflags: namespace}
	return nested.Run() == nil
}

func canOpen(path string) bool {
	f, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	f.Close()
	return err == nil
}

func canSetUserID() bool {
	f, err := os.CreateTemp("", "probe-")
	if err != nil {
		return false
	}
	defer os.RemoveAll(f.Name())
	defer f.Close()
	_ = f.Chmod(0o700 | os.ModeSetuid) // It may only pretend to succeed.
	info, err := f.Stat()
	return err == nil && info.Mode()&os.ModeSetuid != 0
}
