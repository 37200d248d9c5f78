package guest

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sys/unix"

	"github.com/agentspec/agentspec/internal/channel"
)

// start runs p by way of [Enter], in a process group of its own. It returns the
// process's id once the command itself is running, or else why it is not.
func start(p channel.Process, stdio [3]*os.File, attr syscall.SysProcAttr) (int, *channel.Exit) {
	pid, report, err := spawn(p, stdio, attr)
	if err != nil {
		return 0, new(failure(err))
	}
	defer report.Close()
	var exit channel.Exit
	if data, _ := io.ReadAll(report); ssh.Unmarshal(data, &exit) == nil {
		return 0, &exit
	}
	return pid, nil
}

func spawn(p channel.Process, stdio [3]*os.File, attr syscall.SysProcAttr) (pid int, report *os.File, err error) {
	user, err := setUpUser("/", p.User, p.Home)
	if err != nil {
		return 0, nil, fmt.Errorf("cannot set up the sandbox's user: %w", err)
	}
	mendStatx()
	if !slices.ContainsFunc(p.Env, func(e string) bool { return strings.HasPrefix(e, "USER=") }) {
		p.Env = append(p.Env, "USER="+user.name)
	}
	orderR, orderW, err := os.Pipe()
	if err != nil {
		return 0, nil, err
	}
	defer orderW.Close()
	report, reportW, err := os.Pipe()
	if err != nil {
		return 0, nil, err
	}
	attr.Cloneflags, attr.AmbientCaps = unix.CLONE_NEWUSER, enterCapabilities()
	attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: user.uid, HostID: os.Getuid(), Size: 1}}
	attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: user.gid, HostID: os.Getgid(), Size: 1}}
	pid, err = syscall.ForkExec("/proc/self/exe", []string{os.Args[0], "enter"}, &syscall.ProcAttr{
		Env:   []string{"GOMAXPROCS=1"},
		Files: []uintptr{stdio[0].Fd(), stdio[1].Fd(), stdio[2].Fd(), orderR.Fd(), reportW.Fd()},
		Sys:   &attr,
	})
	if err := errors.Join(err, orderR.Close(), reportW.Close()); err != nil {
		return 0, nil, fmt.Errorf("cannot make the command's user namespace: %w", err)
	}
	return pid, report, channel.Write(orderW, p)
}

// wait reaps processes until pid ends, kills those that it left behind, and
// returns its status as a shell would.
func wait(pid int, limit time.Duration) (exit int) {
	killAll := func() { _ = unix.Kill(-1, unix.SIGKILL) }
	defer killAll()
	if limit > 0 {
		timer := time.AfterFunc(limit, killAll)
		defer func() {
			if !timer.Stop() {
				exit = channel.StatusTimeLimit
			}
		}()
	}
	for {
		var status unix.WaitStatus
		ended, err := unix.Wait4(-1, &status, unix.WUNTRACED, nil)
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return channel.StatusFailure
		case ended != pid:
		case status.Stopped():
			// No shell stands above the command, so after Ctrl-Z nothing else could wake it.
			_ = unix.Kill(-pid, unix.SIGCONT)
		case status.Signaled():
			return channel.StatusSignal + int(status.Signal())
		default:
			return status.ExitStatus()
		}
	}
}
