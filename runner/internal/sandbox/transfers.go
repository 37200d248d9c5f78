package sandbox

import (
	"context"
	"errors"
	"io"
	"os"
	"syscall"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/agentspec/agentspec/internal/wire/channel"
)

const (
	// The pause between transfers is a multiple of the time that the last one took, within bounds.
	pauseFactor = 20
	minPause    = 2 * time.Second
	maxPause    = time.Minute

	lastTransferGrace = 30 * time.Second // once the run should have ended
)

type fileGuest = func(channel.FileOrder) (io.ReadWriteCloser, error)

// Files fills a sandbox that does not see the host's, and keeps its work.
type Files interface {
	Send(ctx context.Context, guest fileGuest) error
	Transfer(ctx context.Context, guest fileGuest, final bool) error
}

// transfers are taken one at a time until the last.
type transfers struct {
	last, ended chan struct{}

	// These may be read once it has ended.
	Kept time.Time // when the latest whole one began
	Err  error     // why the last one failed
}

func startTransfers(ctx context.Context, files Files, conn ssh.Conn) *transfers {
	c := &transfers{last: make(chan struct{}), ended: make(chan struct{}), Kept: time.Now()}
	go func() {
		defer close(c.ended)
		pause := minPause
		for final := false; !final; {
			select {
			case <-c.last:
				final = true
			case <-time.After(pause):
			}
			began := time.Now()
			c.Err = files.Transfer(ctx, Guest{conn: conn}.Files, final)
			if c.Err == nil {
				c.Kept = began
			}
			pause = min(max(pauseFactor*time.Since(began), minPause), maxPause)
		}
	}()
	return c
}

// finish takes the last transfer, unless the deadline or a further signal comes first. Then the channel must be closed.
func (c *transfers) finish(deadline <-chan time.Time, caught <-chan os.Signal) error {
	close(c.last)
	return awaitTransfer(c.ended, deadline, caught)
}

func awaitTransfer(ended <-chan struct{}, deadline <-chan time.Time, caught <-chan os.Signal) error {
	for began := time.Now(); ; {
		select {
		case <-ended:
			return nil
		case <-deadline:
			return errors.New("the sandbox took too long to send them")
		case sig := <-caught:
			if sig != syscall.SIGWINCH && time.Since(began) > doubleTap {
				return errors.New("interrupted")
			}
		}
	}
}

// kill ends a command that would not end, if the guest still obeys, so that its last work can be fetched.
func (s *session) kill() {
	s.signal(syscall.SIGKILL)
	select {
	case <-s.exited:
	case <-time.After(stopGrace):
	}
}
