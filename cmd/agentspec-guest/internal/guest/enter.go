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

	"github.com/agentspec/agentspec/internal/wire/channel"
)

const enterMode = "enter"

// Capabilities, seccomp filters and a tracer belong to a thread, and the tracer follows the main one.
// Only during initialization is a goroutine sure to be on it.
func init() {
	if len(os.Args) > 1 && os.Args[1] == enterMode {
		runtime.LockOSThread()
	}
}

// Enter runs inside the command's user namespace, if it has one. It reads a process from
// descriptor 3, gives up every privilege and becomes that process. If it
// cannot, it writes a [channel.Exit] to descriptor 4.
func Enter([]string) (int, error) {
	unix.CloseOnExec(3)
	unix.CloseOnExec(4)
	exit := become(os.NewFile(3, "order"))
	_, err := unix.Write(4, ssh.Marshal(exit))
	return int(exit.Status), err
}

func become(order *os.File) channel.Exit {
	p, err := channel.Read[entry](order)
	if err != nil {
		return failure(err)
	}
	unix.Umask(0o022)
	if err := os.MkdirAll(p.Dir, 0o755); err != nil {
		return failure(err)
	}
	if err := os.Chdir(p.Dir); err != nil {
		return failure(err)
	}
	if p.Confine {
		if err := confine(p.Process); err != nil {
			return failure(err)
		}
	}
	if p.Binds {
		const guest = 5
		unix.CloseOnExec(guest)
		if err := reportBinds(guest); err != nil {
			return failure(fmt.Errorf("cannot share ports with the guest: %w", err))
		}
	}
	if p.OwnsTTY {
		shareRoot()
	}
	if p.OldGVisor {
		if err := mendOldGVisor(p); err != nil {
			return failure(fmt.Errorf("cannot work round the faults of this gVisor; install a current one: %w", err))
		}
	}
	return execute(p.Command, p.Env)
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
		if is32Bit(path) {
			return channel.Exit{Status: channel.StatusNotExecutable, Failure: path + ": it is a 32-bit program, and a sandbox runs only 64-bit ones"}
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

// is32Bit reports whether a file starts as an ELF file of that class does.
func is32Bit(path string) bool {
	const magic = "\x7fELF\x01"
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer file.Close()
	start := make([]byte, len(magic))
	_, err = file.ReadAt(start, 0)
	return err == nil && string(start) == magic
}
