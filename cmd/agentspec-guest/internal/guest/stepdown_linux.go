package guest

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/internal/wire/inside"
)

// Many entrypoints start as root, give their files to a user, and run themselves again as that user. For pretend
// root, setuid succeeds and changes nothing, so they would go round for ever. The guest therefore takes the place
// of the programs that they use, and runs the command in a nested user namespace where root's id is that user's.

// StepDownPrograms are the names under which the guest acts as [StepDown].
var StepDownPrograms = []string{"gosu", "su-exec", "setpriv"}

// stepDownDir comes first in the PATH if the image's own programs cannot be replaced.
const stepDownDir = inside.GuestDir + "/step-down"

// installStepDown puts the guest in the place of each such program that the image has.
func installStepDown(p *channel.Process) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	at := slices.IndexFunc(p.Env, func(e string) bool { return strings.HasPrefix(e, "PATH=") })
	if at < 0 {
		return nil
	}
	searched := strings.TrimPrefix(p.Env[at], "PATH=")
	for _, dir := range append(filepath.SplitList(searched), "/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/local/bin") {
		for _, name := range StepDownPrograms {
			program := filepath.Join(dir, name)
			if _, err := os.Lstat(program); err != nil || p.Again {
				continue
			}
			// In a mount or a volume, the link would outlast the sandbox.
			if inImage(dir, p.Places) && !isMounted(program, p.Places) && link(program, self) == nil {
				continue
			}
			if err := link(filepath.Join(stepDownDir, name), self); err != nil {
				return err
			}
		}
	}
	if _, err := os.Stat(stepDownDir); err == nil {
		p.Env[at] = "PATH=" + stepDownDir + ":" + searched
	}
	return nil
}

// A stepDown is what such a program was asked for.
type stepDown struct {
	user, group string // each a name, a number or empty
	setsHome    bool
	command     []string
}

// StepDown acts as the program called name, and returns the command's status.
func StepDown(name string, args []string) (int, error) {
	parse := parseGosu
	if name == "setpriv" {
		parse = parseSetpriv
	}
	asked, err := parse(args)
	if err != nil {
		return 1, fmt.Errorf("in the place of %s: %w", name, err)
	}
	to, err := asked.resolve(readTable("/etc/passwd", defaultPasswd), readTable("/etc/group", "root:x:0:"))
	if err != nil {
		return 1, fmt.Errorf("in the place of %s: %w", name, err)
	}
	if asked.setsHome {
		if err := os.Setenv("HOME", to.home); err != nil {
			return 1, err
		}
	}
	if to.uid == os.Getuid() {
		exit := execute(asked.command, os.Environ())
		return int(exit.Status), errors.New(exit.Failure)
	}
	return runAs(to, asked.command)
}

func parseGosu(args []string) (stepDown, error) {
	if len(args) < 2 || strings.HasPrefix(args[0], "-") {
		return stepDown{}, errors.New("it takes USER[:GROUP] and a command")
	}
	user, group, _ := strings.Cut(args[0], ":")
	return stepDown{user: user, group: group, setsHome: true, command: args[1:]}, nil
}

// setprivValued are the options of setpriv(1) that take a value.
var setprivValued = []string{
	"--reuid", "--ruid", "--euid", "--regid", "--rgid", "--egid", "--groups", "--inh-caps", "--ambient-caps",
	"--bounding-set", "--securebits", "--pdeathsig", "--selinux-label", "--apparmor-profile",
}

// parseSetpriv heeds the user and the group. The other options drop privileges, of which the command will have none.
func parseSetpriv(args []string) (stepDown, error) {
	var asked stepDown
	for len(args) > 0 && strings.HasPrefix(args[0], "-") {
		option, value, hasValue := strings.Cut(args[0], "=")
		args = args[1:]
		if option == "--" {
			break
		}
		if !hasValue && slices.Contains(setprivValued, option) && len(args) > 0 {
			value = args[0]
			args = args[1:]
		}
		switch option {
		case "--reuid", "--ruid", "--euid":
			asked.user = value
		case "--regid", "--rgid", "--egid":
			asked.group = value
		case "--reset-env":
			asked.setsHome = true
		case "-d", "--dump": // Entrypoints look here for the capabilities to change the user.
			asked.command = []string{"echo", "Capability bounding set: chown,dac_override,fowner,setgid,setuid"}
			return asked, nil
		}
	}
	if len(args) == 0 {
		return asked, errors.New("it takes options and a command")
	}
	asked.command = args
	return asked, nil
}

// An identity is whom a command runs as.
type identity struct {
	uid, gid int
	home     string
}

func (asked stepDown) resolve(passwd, groups table) (identity, error) {
	to := identity{uid: os.Getuid(), gid: os.Getgid(), home: "/"}
	user := asked.user
	group := asked.group
	if row := passwd.find(user); row != nil {
		user = row[2]
		to.home = row[5]
		if group == "" {
			group = row[3]
		}
	}
	if row := groups.find(group); row != nil {
		group = row[2]
	}
	var err error
	if user != "" {
		if to.uid, err = strconv.Atoi(user); err != nil {
			return to, fmt.Errorf("the image has no user %q", user)
		}
	}
	if group != "" {
		if to.gid, err = strconv.Atoi(group); err != nil {
			return to, fmt.Errorf("the image has no group %q", group)
		}
	}
	return to, nil
}

// runAs stays as the command's parent, since a process with threads cannot enter a user namespace itself.
func runAs(to identity, command []string) (int, error) {
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stdin = os.Stdin
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: to.uid, HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: to.gid, HostID: os.Getgid(), Size: 1}},
	}
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGWINCH)
	if err := cmd.Start(); err != nil {
		return channel.StatusNotFound, err
	}
	_, err := unix.IoctlGetTermios(0, unix.TCGETS)
	atTerminal := err == nil
	go func() {
		for sig := range signals {
			sentToBoth := atTerminal && (sig == unix.SIGINT || sig == unix.SIGQUIT || sig == unix.SIGWINCH)
			if !sentToBoth {
				_ = cmd.Process.Signal(sig) // It may have ended.
			}
		}
	}()
	_ = cmd.Wait() // The state says how it ended.
	if status, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return channel.StatusSignal + int(status.Signal()), nil
	}
	return cmd.ProcessState.ExitCode(), nil
}
