package docker

import (
	"bytes"
	"context"
	"io"
	"sync"
)

// An input is a container's standard input, which any number of clients can feed.
// It differs from [io.Pipe] in that a client can give up on a container that does not read.
type input struct {
	chunks chan []byte
	ended  chan struct{}
	end    func()
	unread []byte
}

func newInput() *input {
	in := &input{chunks: make(chan []byte), ended: make(chan struct{})}
	in.end = sync.OnceFunc(func() { close(in.ended) })
	return in
}

func (in *input) Read(p []byte) (int, error) {
	if len(in.unread) == 0 {
		select {
		case in.unread = <-in.chunks:
		case <-in.ended:
			return 0, io.EOF
		}
	}
	n := copy(p, in.unread)
	in.unread = in.unread[n:]
	return n, nil
}

// feed passes on all that a client sends, until that or ctx ends. What comes after the input's own end is dropped.
func (in *input) feed(ctx context.Context, client io.Reader) {
	_, _ = io.Copy(writerFunc(func(data []byte) error {
		if len(data) == 0 {
			return nil
		}
		select {
		case in.chunks <- bytes.Clone(data):
		case <-in.ended:
		case <-ctx.Done():
		}
		return ctx.Err()
	}), client)
}
