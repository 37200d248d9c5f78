package service

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/runner/internal/terminal"
)

const (
	// The pause between two checks is a tenth of the time waited so far, within these bounds.
	minPause = 20 * time.Millisecond
	maxPause = time.Second

	checkTimeout = 30 * time.Second
	// portPatience is how long a service whose command succeeds is waited for while none of its ports accepts.
	// The entrypoints of databases first run a server that has no port, and a plain pg_isready finds that one.
	portPatience = 10 * time.Second
	// settling is how long a service with nothing to check must last.
	settling = 500 * time.Millisecond
)

// errEnded says that the service's command has ended. Its [End] says why.
var errEnded = errors.New("it has ended")

// A notReady is why a check did not pass.
type notReady struct {
	reason string
	output []string
	final  bool // no later check can pass either
}

func (n *notReady) Error() string { return n.reason }

// AwaitReady returns once a service that was started is ready. Unless ctx has ended, its error is a [*Failure].
func (s *Service) AwaitReady(ctx context.Context) error {
	select {
	case <-s.began:
	case <-s.ended:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	within := s.Role.ReadyWithin.Duration()
	timed, cancel := context.WithTimeout(ctx, within)
	defer cancel()
	err := s.keepChecking(timed)
	last, _ := errors.AsType[*notReady](err)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case last == nil:
		return s.endedEarly()
	case last.final:
		return s.failure("cannot be checked: "+last.reason, "give it a  ready  command that its image has", nil)
	}
	what := fmt.Sprintf("was not ready within %v: %s", s.Role.ReadyWithin, last.reason)
	return s.failure(what, "mend it, or give it longer with  readyWithin", last.output)
}

// keepChecking returns nil, errEnded or what the last whole check found.
func (s *Service) keepChecking(ctx context.Context) error {
	if s.Role.Once {
		return s.awaitSuccess(ctx)
	}
	began := time.Now()
	var passingSince time.Time
	last := &notReady{reason: "its check did not end"}
	for {
		problem := s.check(ctx)
		if problem != nil {
			passingSince = time.Time{}
		} else if passingSince.IsZero() {
			passingSince = time.Now()
		}
		switch {
		case s.guest.Load() == nil:
			return errEnded
		case problem == nil && s.isSettled(ctx, time.Since(passingSince)):
			return nil
		case problem != nil && problem.final:
			return problem
		case problem != nil && ctx.Err() == nil:
			last = problem
		}
		select {
		case <-pauseAfter(began):
		case <-s.ended:
			return errEnded
		case <-ctx.Done():
			if problem == nil {
				return nil
			}
			return last
		}
	}
}

func (s *Service) awaitSuccess(ctx context.Context) error {
	select {
	case <-s.ended:
		if s.end.Err != nil || s.end.Status != 0 {
			return errEnded
		}
		return nil
	case <-ctx.Done():
		return &notReady{reason: "it has not exited"}
	}
}

// isSettled reports whether a service is ready whose check has been passing for some time.
func (s *Service) isSettled(ctx context.Context, passing time.Duration) bool {
	hasCommand := len(s.Role.Ready) > 0
	hasPorts := len(s.Role.Ports) > 0
	switch {
	case hasCommand && hasPorts:
		accepts := func(port uint16) bool { return s.accepts(ctx, port) }
		return passing >= portPatience || slices.ContainsFunc(s.Role.Ports, accepts)
	case hasCommand, hasPorts:
		return true
	}
	return passing >= settling
}

func (s *Service) check(ctx context.Context) *notReady {
	if len(s.Role.Ready) > 0 {
		return checker{s.Role.Ready, s.execCheck, s.output.mask}.check(ctx)
	}
	if len(s.Role.Ports) > 0 && !s.accepts(ctx, s.Role.Ports[0]) {
		return &notReady{reason: fmt.Sprintf("nothing listens on its port %d", s.Role.Ports[0])}
	}
	return nil
}

// accepts does not wait beyond ctx for a guest that gives no answer.
func (s *Service) accepts(ctx context.Context, port uint16) bool {
	answer := make(chan bool, 1)
	go func() {
		conn, err := s.Dial(port)
		answer <- err == nil
		if err == nil {
			conn.Close()
		}
	}()
	select {
	case accepted := <-answer:
		return accepted
	case <-ctx.Done():
		return false
	}
}

func (s *Service) execCheck(command []string) (ssh.Channel, <-chan *ssh.Request, error) {
	return s.Exec(command, nil)
}

// pauseAfter waits between two checks, of which the first was made at began.
func pauseAfter(began time.Time) <-chan time.Time {
	return time.After(min(max(time.Since(began)/10, minPause), maxPause))
}

// An Opener starts a command in a sandbox, beside that sandbox's own.
type Opener func(command []string) (ssh.Channel, <-chan *ssh.Request, error)

// A checker runs a ready command.
type checker struct {
	command []string
	open    Opener
	mask    func(string) string
}

func (c checker) check(ctx context.Context) *notReady {
	const shownLines = 5
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	command := text.Clip(strings.Join(c.command, " "), 200)
	output := terminal.NewTail(nil, c.mask)
	result := make(chan channel.Exit, 1)
	go func() { result <- c.run(ctx, output) }()
	select {
	case <-ctx.Done():
		return &notReady{reason: command + " did not end"}
	case exit := <-result:
		if exit.Status == 0 {
			return nil
		}
		if exit.Status == channel.StatusNotFound && exit.Failure != "" {
			return &notReady{reason: text.Clip(c.mask(exit.Failure), 500), final: true}
		}
		return &notReady{reason: fmt.Sprintf("%s exits with status %d", command, exit.Status), output: output.End(shownLines)}
	}
}

// run runs the command with no input, and kills it when ctx ends.
func (c checker) run(ctx context.Context, output io.Writer) channel.Exit {
	exit := channel.Exit{Status: channel.StatusFailure}
	ch, requests, err := c.open(c.command)
	if err != nil {
		return exit
	}
	defer ch.Close()
	_ = ch.CloseWrite() // If the guest is gone, the requests end too.
	defer context.AfterFunc(ctx, func() {
		_, _ = ch.SendRequest(channel.SignalRequest, false, ssh.Marshal(channel.Signal{Name: "SIGKILL"}))
		ch.Close()
	})()
	var copying sync.WaitGroup
	copying.Go(func() { _, _ = channel.Copy(output, ch) })
	copying.Go(func() { _, _ = channel.Copy(output, ch.Stderr()) })
	for r := range requests {
		if r.Type == channel.ExitRequest && ssh.Unmarshal(r.Payload, &exit) != nil {
			exit = channel.Exit{Status: channel.StatusFailure}
		}
	}
	copying.Wait()
	return exit
}
