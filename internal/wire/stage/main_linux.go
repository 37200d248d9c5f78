package stage

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/agentspec/agentspec/internal/wire/channel"
)

// inside marks the second of the two processes: a Go program cannot enter a user namespace by itself.
const inside = "inside"

// Main takes steps, "--" and a command, and exits as that command does.
func Main(args []string) (int, error) {
	if len(args) == 2 && args[0] == RemoveCgroups {
		return 0, removeCgroups("/sys/fs/cgroup", args[1])
	}
	split := slices.Index(args, "--")
	if split < 0 || split == len(args)-1 {
		return 0, errors.New("usage: stage STEP... -- COMMAND")
	}
	steps, command := args[:split], args[split+1:]
	runtime.LockOSThread() // the signal at a parent's death belongs to a thread, on both sides
	switch hide := slices.Contains(steps, HideProcesses); {
	case slices.Contains(steps, inside):
	case hide || os.Geteuid() != 0 || slices.Contains(steps, Supervise):
		return reenter(args, hide)
	default: // root needs only a mount namespace, which this thread can have by itself
		if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
			return 0, fmt.Errorf("cannot make namespaces for the runtime: %w", err)
		}
		if err := unix.Mount("none", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
			return 0, fmt.Errorf("cannot keep the runtime's mounts from the host: %w", err)
		}
	}
	if slices.Contains(steps, OverlayRoot) {
		if err := overlayRoot(); err != nil {
			return 0, fmt.Errorf("cannot mount an overlay on the image, which takes Linux 5.11 or later%s: %w", appArmorAdvice(), err)
		}
	}
	for _, step := range steps {
		if dir, ok := strings.CutPrefix(step, OverlayOption); ok {
			if err := overlay(dir); err != nil {
				return 0, fmt.Errorf("cannot mount an overlay on %s%s: %w", dir, appArmorAdvice(), err)
			}
		}
	}
	if slices.Contains(steps, HideCgroup2) {
		// The cover is writable, since crun still makes its directory in every tree that /proc names.
		if err := unix.Mount("tmpfs", "/sys/fs/cgroup/unified", "tmpfs", 0, "size=64k"); err != nil {
			return 0, fmt.Errorf("cannot hide the cgroup v2 tree%s: %w", appArmorAdvice(), err)
		}
	}
	if err := unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL), 0, 0, 0); err != nil {
		return 0, err
	}
	if slices.Contains(steps, Supervise) {
		return run(exec.Command(command[0], command[1:]...))
	}
	return 0, fmt.Errorf("%s: %w", command[0], syscall.Exec(command[0], command, os.Environ()))
}

func reenter(args []string, hideProcesses bool) (int, error) {
	cmd := exec.Command("/proc/self/exe", append([]string{"stage", inside}, args...)...)
	// With Unshareflags, Go also stops mounts from propagating back.
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: unix.CLONE_NEWNS, Pdeathsig: unix.SIGKILL}
	if hideProcesses {
		cmd.SysProcAttr.Cloneflags |= unix.CLONE_NEWPID
	}
	if os.Geteuid() != 0 {
		cmd.SysProcAttr.Cloneflags |= unix.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	status, err := run(cmd)
	if err != nil {
		return 0, fmt.Errorf("cannot make namespaces for the runtime%s: %w", appArmorAdvice(), err)
	}
	return status, nil
}

func run(cmd *exec.Cmd) (int, error) {
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	_ = cmd.Wait() // the status says all
	status, _ := cmd.ProcessState.Sys().(syscall.WaitStatus)
	if status.Signaled() {
		return channel.StatusSignal + int(status.Signal()), nil
	}
	return status.ExitStatus(), nil
}

func appArmorAdvice() string {
	const setting = "apparmor_restrict_unprivileged_userns"
	if value, _ := os.ReadFile("/proc/sys/kernel/" + setting); string(value) == "1\n" {
		return " (AppArmor restricts user namespaces here; lift that with  sudo sysctl kernel." + setting + "=0)"
	}
	return ""
}

func overlay(dir string) error {
	layers := dir + LayersSuffix + "/"
	lower, _ := filepath.Glob(layers + Lower + "*")
	if err := os.MkdirAll(layers+Work, 0o700); err != nil {
		return err
	}
	return unix.Mount("overlay", dir, "overlay", 0, fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s,userxattr,volatile", strings.Join(lower, ":"), layers+Upper, layers+Work))
}

// overlayRoot names its layers by relative paths, since the options cannot hold a comma or a colon.
func overlayRoot() error {
	mount := func() error {
		if err := os.MkdirAll("layer/upper", 0o755); err != nil {
			return err
		}
		if err := os.MkdirAll("layer/work", 0o700); err != nil {
			return err
		}
		// The upper layer is thrown away, and "volatile" spares the sync at its unmounting.
		return unix.Mount("overlay", "rootfs", "overlay", 0, "lowerdir=image,upperdir=layer/upper,workdir=layer/work,userxattr,volatile")
	}
	if mount() == nil {
		return nil
	}
	// Not every file system can hold an upper layer: NFS cannot, nor another overlay.
	if err := unix.Mount("tmpfs", "layer", "tmpfs", 0, "mode=700"); err != nil {
		return err
	}
	return mount()
}
