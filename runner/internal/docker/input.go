package docker

import (
	"bytes"
	"context"
	"io"
	"sync"

	"github.com/agentspec/agentspec/runner/internal/chanio"
)

// An input is a container's standard input, which any number of clients can feed.
// It differs from [io.Pipe] in that a client can give up on a container that does not read.
type input struct {
	chanio.Reader
	chunks chan []byte
	ended  chan struct{}
	end    func()
}

func newInput() *input {
	in := &input{chunks: make(chan []byte), ended: make(chan struct{})}
	in.Reader = chanio.Reader{Chunks: in.chunks, Ended: in.ended}
	in.end = sync.OnceFunc(func() { close(in.ended) })
	return in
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
