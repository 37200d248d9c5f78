package guest

import (
	"encoding/json"
	"errors"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentspec/agentspec/internal/channel"
)

// Run is the first process of a bundle that runs by itself, with no runner.
// Its arguments are a [channel.Process] in JSON and a time limit, zero for none.
func Run(args []string) (int, error) {
	if len(args) != 2 {
		return 0, errors.New("usage: run PROCESS LIMIT")
	}
	var p channel.Process
	limit, err := time.ParseDuration(args[1])
	if err := errors.Join(err, json.Unmarshal([]byte(args[0]), &p), becomeInit()); err != nil {
		return 0, err
	}
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM)
	pid, exit := start(p, [3]*os.File{os.Stdin, os.Stdout, os.Stderr}, syscall.SysProcAttr{Setsid: true})
	if exit != nil {
		return int(exit.Status), errors.New(exit.Failure)
	}
	go func() {
		for s := range signals {
			_ = unix.Kill(-pid, s.(unix.Signal))
		}
	}()
	var late atomic.Bool
	if limit > 0 {
		time.AfterFunc(limit, func() {
			late.Store(true)
			_ = unix.Kill(pid, unix.SIGKILL)
		})
	}
	if status := wait(pid); !late.Load() {
		return status, nil
	}
	return channel.StatusTimeLimit, errors.New("stopped at the time limit")
}
