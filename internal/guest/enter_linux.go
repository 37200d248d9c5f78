package guest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sys/unix"

	"github.com/agentspec/agentspec/internal/channel"
)

// Enter runs inside the command's user namespace. It reads a process from
// descriptor 3, gives up every privilege and becomes that process. If it
// cannot, it writes a [channel.Exit] to descriptor 4.
func Enter([]string) (int, error) {
	runtime.LockOSThread() // capabilities and seccomp filters belong to a thread
	unix.CloseOnExec(3)
	unix.CloseOnExec(4)
	exit := become(os.NewFile(3, "order"))
	_, err := unix.Write(4, ssh.Marshal(exit))
	return int(exit.Status), err
}

func become(order *os.File) channel.Exit {
	p, err := channel.Read[channel.Process](order)
	if err != nil {
		return failure(err)
	}
	unix.Umask(0o022)
	if err := errors.Join(os.MkdirAll(p.Dir, 0o755), os.Chdir(p.Dir)); err != nil {
		return failure(err)
	}
	if err := errors.Join(dropCapabilities(), restrictSyscalls()); err != nil {
		return failure(fmt.Errorf("cannot give up privileges: %w", err))
	}
	if p.Pids > 0 {
		// Set here and not by the runtime, the limit counts this user namespace alone.
		var limit unix.Rlimit
		err := unix.Getrlimit(unix.RLIMIT_NPROC, &limit)
		n := min(p.Pids, limit.Max)
		if err := errors.Join(err, unix.Setrlimit(unix.RLIMIT_NPROC, &unix.Rlimit{Cur: n, Max: n})); err != nil {
			return failure(fmt.Errorf("cannot limit processes: %w", err))
		}
	}
	return execute(p.Command, p.Env)
}

// enterCapabilities is what [Enter] needs in order to empty the bounding set,
// which is full in a new user namespace. gVisor cannot hand a capability across
// exec; there the set stays, and no_new_privs keeps anything from drawing on it.
func enterCapabilities() []uintptr {
	if unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_IS_SET, unix.CAP_SETPCAP, 0, 0) != nil {
		return nil
	}
	return []uintptr{unix.CAP_SETPCAP}
}

func dropCapabilities() error {
	if enterCapabilities() != nil {
		for c := uintptr(0); unix.Prctl(unix.PR_CAPBSET_READ, c, 0, 0, 0) == nil; c++ {
			if err := unix.Prctl(unix.PR_CAPBSET_DROP, c, 0, 0, 0); err != nil {
				return err
			}
		}
	}
	var none [2]unix.CapUserData
	if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]); err != nil {
		return err
	}
	return unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
}

// execute finds and runs a program as a shell does, and returns only if it cannot.
func execute(args, env []string) channel.Exit {
	name := args[0]
	candidates := []string{name}
	if !strings.Contains(name, "/") {
		candidates = nil
		for _, e := range env {
			if path, ok := strings.CutPrefix(e, "PATH="); ok {
				for _, dir := range filepath.SplitList(path) {
					candidates = append(candidates, filepath.Join(dir, name))
				}
			}
		}
	}
	exit := channel.Exit{Status: channel.StatusNotFound, Failure: name + ": command not found in the sandbox"}
	for _, path := range candidates {
		if _, err := os.Stat(path); err != nil || name == "" {
			continue
		}
		err := syscall.Exec(path, args, env)
		if errors.Is(err, unix.ENOEXEC) {
			_ = syscall.Exec("/bin/sh", append([]string{"sh", path}, args[1:]...), env)
		}
		exit = channel.Exit{Status: channel.StatusNotExecutable, Failure: fmt.Sprintf("%s: %v", path, err)}
		if errors.Is(err, unix.ENOENT) {
			exit = channel.Exit{Status: channel.StatusNotFound, Failure: path + ": its interpreter or loader is not in the image"}
		}
	}
	return exit
}
