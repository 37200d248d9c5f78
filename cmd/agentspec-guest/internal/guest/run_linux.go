package guest

import (
	"encoding/json"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/agentspec/agentspec/internal/wire/channel"
)

// Run is the first process of a bundle that runs by itself, with no runner.
// Its argument is a [channel.Process] in JSON.
func Run(args []string) (int, error) {
	if len(args) != 1 {
		return 0, errors.New("usage: run PROCESS")
	}
	var p channel.Process
	if err := json.Unmarshal([]byte(args[0]), &p); err != nil {
		return 0, err
	}
	g, err := newGuest(nil)
	if err != nil {
		return 0, err
	}
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM)
	c, exit := g.start(p, [3]*os.File{os.Stdin, os.Stdout, os.Stderr}, syscall.SysProcAttr{Setsid: true})
	if exit != nil {
		return int(exit.Status), errors.New(exit.Failure)
	}
	go func() {
		for s := range signals {
			c.signal(s.(unix.Signal))
		}
	}()
	return g.wait(c, p), nil
}
