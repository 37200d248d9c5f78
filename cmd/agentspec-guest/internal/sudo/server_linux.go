package sudo

import (
	"errors"
	"fmt"
	"net"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/internal/wire/inside"
)

// The server greets with an empty line, or else says in a line what is wrong. The client sends a byte with its
// three streams, a request, and then a byte for each signal. The server sends a result.

// The modes of the guest that this package starts.
const (
	ServerMode = "sudo-server" // It is [Serve].
	BecomeMode = "become"      // It replaces itself with its arguments.
)

// socketName is abstract, and so belongs to the sandbox's network namespace and to no file system.
const socketName = "@agentspec-sudo"

type request struct {
	Command, Env []string
	Dir          string
}

type result struct {
	Status  syscall.WaitStatus
	Failure string // why the command never began
}

// Listen returns the socket that [Serve] takes as its standard input.
func Listen() (*os.File, error) {
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: socketName})
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	return listener.File()
}

// TurnAway tells a client that is waiting why there is no server. It reads nothing, and never waits.
func TurnAway(listener int, why error) {
	if unix.SetNonblock(listener, true) != nil {
		return
	}
	if fd, _, err := unix.Accept4(listener, unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK); err == nil {
		_, _ = unix.Write(fd, []byte(why.Error()+"\n")) // It may have left.
		unix.Close(fd)
	}
}

// Serve runs the commands of all who connect to its standard input. It asks nothing of them.
func Serve([]string) (int, error) {
	listener, err := net.FileListener(os.Stdin)
	if err != nil {
		return 0, err
	}
	for {
		conn, err := listener.Accept()
		if err != nil { // It may be out of descriptors until a command ends.
			time.Sleep(100 * time.Millisecond)
			continue
		}
		go func() {
			defer conn.Close()
			status, err := serve(conn.(*net.UnixConn))
			end := result{Status: status}
			if err != nil {
				end.Failure = err.Error()
			}
			_ = channel.Write(conn, end) // The client may have been killed.
		}()
	}
}

func serve(conn *net.UnixConn) (status syscall.WaitStatus, err error) {
	if _, err := conn.Write([]byte("\n")); err != nil {
		return 0, err
	}
	pid, err := start(conn)
	if err != nil {
		return 0, err
	}
	var ended atomic.Bool
	defer ended.Store(true)
	go func() {
		sig := make([]byte, 1)
		for err := error(nil); err == nil; {
			if _, err = conn.Read(sig); err != nil { // Whatever has killed sudo was meant for the command.
				sig[0] = byte(unix.SIGKILL)
			}
			if !ended.Load() {
				_ = unix.Kill(-pid, unix.Signal(sig[0]))
			}
		}
	}()
	for {
		if _, err := syscall.Wait4(pid, &status, 0, nil); !errors.Is(err, unix.EINTR) {
			return status, err
		}
	}
}

// start starts the command that a client asks for, in a session of its own.
func start(conn *net.UnixConn) (pid int, err error) {
	fds, err := receiveStreams(conn)
	for _, fd := range fds {
		defer unix.Close(fd)
	}
	if err != nil || len(fds) != 3 {
		return 0, errors.New("the standard streams did not arrive")
	}
	r, err := channel.Read[request](conn)
	if err != nil {
		return 0, err
	}
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	pid, err = syscall.ForkExec(self, r.becomeArguments(), &syscall.ProcAttr{
		Dir: r.Dir, Env: r.Env, Files: []uintptr{uintptr(fds[0]), uintptr(fds[1]), uintptr(fds[2])},
		Sys: &syscall.SysProcAttr{Setsid: true},
	})
	if err != nil {
		return 0, fmt.Errorf("cannot start a command in %s: %w", r.Dir, err)
	}
	return pid, nil
}

func receiveStreams(conn *net.UnixConn) ([]int, error) {
	rights := make([]byte, unix.CmsgSpace(3*4))
	_, n, _, _, err := conn.ReadMsgUnix(make([]byte, 1), rights)
	if err != nil {
		return nil, err
	}
	messages, err := unix.ParseSocketControlMessage(rights[:n])
	if err != nil || len(messages) == 0 {
		return nil, err
	}
	return unix.ParseUnixRights(&messages[0])
}

func (r request) becomeArguments() []string {
	return append([]string{inside.Guest, BecomeMode}, r.Command...)
}

// replaceThisProcess runs the command of a caller who is root already. It returns only if it cannot.
func (r request) replaceThisProcess() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if err := os.Chdir(r.Dir); err != nil {
		return err
	}
	return syscall.Exec(self, r.becomeArguments(), r.Env)
}
