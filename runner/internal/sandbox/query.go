package sandbox

import (
	"context"
	"errors"
	"io"
	"io/fs"

	"golang.org/x/crypto/ssh"

	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/wire/channel"
)

var errUnanswered = errors.New("the sandbox ended before it answered")

// A missingError is a guest's word that there is nothing at a path.
type missingError string

func (e missingError) Error() string { return string(e) }
func (missingError) Unwrap() error   { return fs.ErrNotExist }

// Query has the guest carry out a query, with input if that is not nil. The error for a missing path wraps [fs.ErrNotExist].
// It does not wait beyond ctx for the guest, and no read of input or write of reply is going on when it returns.
func (g Guest) Query(ctx context.Context, query channel.Query, input io.Reader, reply io.Writer) error {
	ours, theirs := io.Pipe()
	defer ours.Close()
	feed, fed := io.Pipe()
	defer fed.Close()
	defer context.AfterFunc(ctx, func() {
		theirs.CloseWithError(context.Cause(ctx))
		feed.Close()
	})()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		err := g.query(ctx, query, feed, theirs)
		feed.Close()
		theirs.CloseWithError(err)
	}()
	if input != nil {
		// A guest that has stopped reading says why.
		if _, err := io.Copy(fed, input); err != nil && !errors.Is(err, io.ErrClosedPipe) {
			return err
		}
	}
	fed.Close()
	_, err := io.Copy(reply, ours)
	return err
}

// query may wait for as long as a hostile guest likes, but no longer than its sandbox lasts.
func (g Guest) query(ctx context.Context, query channel.Query, input io.Reader, reply io.Writer) error {
	ch, requests, err := g.conn.OpenChannel(channel.QueryChannel, nil)
	if err != nil {
		return errUnanswered
	}
	defer ch.Close()
	defer context.AfterFunc(ctx, func() { ch.Close() })()
	go func() {
		if channel.Write(ch, query) == nil {
			_, _ = io.Copy(ch, input) // The answer says whether the guest had enough.
		}
		_ = ch.CloseWrite()
	}()
	answer := make(chan error, 1)
	go func() { answer <- awaitAnswer(requests) }()
	if query.Verb == channel.UnpackVerb { // Its reply would not be read before all of the input is.
		reply = io.Discard
	}
	if _, err := io.Copy(reply, ch); err != nil {
		return err
	}
	return <-answer
}

func awaitAnswer(requests <-chan *ssh.Request) error {
	answer := errUnanswered
	for r := range requests {
		var exit channel.Exit
		if r.Type != channel.ExitRequest || ssh.Unmarshal(r.Payload, &exit) != nil {
			continue
		}
		switch reason := text.Clip(exit.Failure, 500); exit.Status {
		case 0:
			answer = nil
		case channel.StatusNotFound:
			answer = missingError(reason)
		default:
			answer = errors.New(reason)
		}
	}
	return answer
}
