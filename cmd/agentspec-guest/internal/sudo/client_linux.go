package sudo

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agentspec/agentspec/internal/wire/channel"
)

var errNotGranted = errors.New("this run has no root, since its spec lacks  sudo: true\n" +
	"  hint: add that to agent.cue and resume the run, or run the command from the host with  agentspec exec --root")

// forwarded are the signals that the command gets in sudo's place. It is in no session of the caller's terminal.
var forwarded = []os.Signal{
	unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM,
	unix.SIGWINCH, unix.SIGTSTP, unix.SIGCONT,
}

// Main acts as sudo, and returns the command's status.
func Main(args []string) (int, error) {
	status, err := run(args)
	if err != nil {
		fmt.Fprintln(os.Stderr, "sudo:", err)
		status = 1
	}
	return status, nil
}

func run(args []string) (int, error) {
	o, err := parse(args)
	if err != nil {
		return 0, err
	}
	granted, err := os.ReadFile(grantFile)
	if err != nil && os.Getuid() != 0 {
		return 0, errNotGranted
	}
	if o.help || o.version {
		fmt.Println("This is agentspec's sudo, whose root is only the sandbox's.\n" + usage)
		return 0, nil
	}
	if !isRoot(o.user) || !isRoot(o.group) {
		return 0, errors.New("the sandbox has no other user or group to become but root\n" +
			"  hint: run the command without sudo; its own user owns every file of the image")
	}
	command := o.arguments(o.chooseShell())
	switch {
	case o.list:
		fmt.Println(cmp.Or(strings.Join(command, " "), "(root) NOPASSWD: ALL"))
		return 0, nil
	case o.validate, o.forget && len(command) == 0:
		return 0, nil
	case len(command) == 0:
		return 0, fmt.Errorf("it needs a command\n%s", usage)
	}
	r := request{Command: command}
	if r.Dir, err = o.directory(); err != nil {
		return 0, err
	}
	if os.Getuid() == 0 {
		o.keepAll = true
		r.Env = o.environ(os.Environ(), nil)
		return 0, r.replaceThisProcess()
	}
	r.Env = o.environ(os.Environ(), strings.Fields(string(granted)))
	return ask(r)
}

func (o options) chooseShell() string {
	if own := os.Getenv("SHELL"); own != "" && o.shell {
		return own
	}
	if _, err := os.Stat("/bin/bash"); err == nil {
		return "/bin/bash"
	}
	return "/bin/sh"
}

func (o options) directory() (string, error) {
	if o.login && o.dir == "" {
		return RootHome, nil
	}
	dir, err := filepath.Abs(o.dir)
	if err != nil {
		return "", fmt.Errorf("cannot find the current directory: %w", err)
	}
	return dir, nil
}

// ask has the server run a command with this process's standard streams.
func ask(r request) (int, error) {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: socketName})
	if err != nil {
		return 0, errNotGranted
	}
	defer conn.Close()
	replies := bufio.NewReader(conn)
	// Nothing is sent before the greeting, so no request can wait in the socket until after its sender's end.
	if greeting, err := replies.ReadString('\n'); err != nil || greeting != "\n" {
		return 0, fmt.Errorf("cannot become root: %s", cmp.Or(strings.TrimSpace(greeting), "its server has ended"))
	}
	signals := make(chan os.Signal, len(forwarded))
	signal.Notify(signals, slices.DeleteFunc(slices.Clone(forwarded), signal.Ignored)...)
	if _, _, err := conn.WriteMsgUnix([]byte{0}, unix.UnixRights(0, 1, 2), nil); err != nil {
		return 0, err
	}
	if err := channel.Write(conn, r); err != nil {
		return 0, err
	}
	go forward(conn, signals)
	end, err := channel.Read[result](replies)
	switch {
	case err != nil:
		return 0, errors.New("its server has ended before the command")
	case end.Failure != "":
		return 0, errors.New(end.Failure)
	case !end.Status.Signaled():
		return end.Status.ExitStatus(), nil
	}
	// A shell leaves a loop only if its child has died of the interrupt. For other signals, Go would print its stacks.
	sig := end.Status.Signal()
	if sig == unix.SIGINT || sig == unix.SIGTERM || sig == unix.SIGHUP {
		signal.Reset(sig)
		_ = unix.Tgkill(os.Getpid(), unix.Gettid(), sig)
	}
	return channel.StatusSignal + int(sig), nil
}

func forward(conn net.Conn, signals <-chan os.Signal) {
	for received := range signals {
		sig, _ := received.(unix.Signal)
		if sig == unix.SIGTSTP { // The command's group is orphaned, and so would ignore that one.
			sig = unix.SIGSTOP
		}
		_, _ = conn.Write([]byte{byte(sig)}) // The command may have ended.
		if sig == unix.SIGSTOP {
			_ = unix.Kill(os.Getpid(), sig)
		}
	}
}
