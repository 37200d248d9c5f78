package docker

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"sync"

	"github.com/agentspec/agentspec/runner/internal/docker/logs"
)

func (e *engine) containerLogs(x *exchange, c *container) (err error) {
	query := logs.Query{Stdout: x.flag("stdout"), Stderr: x.flag("stderr"), Timestamps: x.flag("timestamps")}
	if !query.Stdout && !query.Stderr {
		return invalid("Bad parameters: you must choose at least one stream")
	}
	query.Since, query.Until, err = x.period()
	if err != nil {
		return err
	}
	query.Tail, err = strconv.Atoi(x.param("tail"))
	if err != nil { // As in Docker, whatever is no number means "all".
		query.Tail = -1
	}
	e.mu.Lock()
	reader := c.log.Read(logs.Span{Past: true, Future: x.flag("follow") && c.run != nil})
	e.mu.Unlock()
	defer reader.Close()

	ctx, cancel := endingAt(x.Context(), query.Until)
	defer cancel()
	frames := &framer{raw: c.request.Config.Tty, w: x.w}
	x.begin(http.StatusOK, x.streamType(frames.raw))
	err = reader.Lines(ctx, query, frames.record, x.flush)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil
	}
	return err
}

// attachContainer joins a client to a container's streams until its next exit, so the container need not be running yet.
func (e *engine) attachContainer(x *exchange, c *container) error {
	if x.ContentLength > 0 { // The client for Node repeats its parameters there, and they are not input.
		if _, err := x.body(); err != nil {
			return err
		}
	}
	e.mu.Lock()
	reader := c.log.Read(logs.Span{Past: x.flag("logs"), Future: x.flag("stream"), Attached: true})
	in := c.input
	e.mu.Unlock()
	config := c.request.Config
	client, err := x.hijack(config.Tty)
	if err != nil {
		reader.Close()
		return err
	}
	defer client.close()
	defer reader.Close()

	// The request's own context can end with the client's input, which says nothing of its wish for output.
	ctx, detach := context.WithCancel(e.ctx)
	defer detach()
	if x.flag("stdin") && x.flag("stream") && in != nil {
		e.work.Go(func() {
			in.feed(ctx, client.input)
			if config.StdinOnce && !config.Tty {
				in.end()
			} else {
				detach()
			}
		})
	}
	wanted := logs.Query{Stdout: x.flag("stdout"), Stderr: x.flag("stderr")}
	err = reader.Each(ctx, func(record logs.Record) error {
		if !wanted.Wants(record.Stream) {
			return nil
		}
		return client.record(record)
	}, func() error { return nil })
	if errors.Is(err, logs.ErrBehind) {
		_ = client.write(systemError, []byte(err.Error()+"\n")) // The connection ends either way.
	}
	return nil
}

func (e *engine) resizeContainer(x *exchange, c *container) error {
	size, err := x.size()
	if err != nil {
		return err
	}
	r := e.runOf(c)
	if r == nil {
		return notRunning(c)
	}
	r.process.Resize(size)
	x.begin(http.StatusOK, "")
	return nil
}

// An outputCopy gives both outputs of a container to the writer of [Options.Output], one write at a time.
type outputCopy struct {
	mu sync.Mutex
	w  io.WriteCloser // It is nil if the run wants no copy.
}

// copyOfOutput needs mu to be held, so that the run knows the container by the same name.
func (e *engine) copyOfOutput(c *container) *outputCopy {
	if e.options.Output == nil {
		return &outputCopy{}
	}
	return &outputCopy{w: e.options.Output(c.name)}
}

// beside returns a writer to both the copy and the log.
func (o *outputCopy) beside(log io.Writer) io.Writer {
	if o.w == nil {
		return log
	}
	return io.MultiWriter(log, writerFunc(func(data []byte) error {
		o.mu.Lock()
		defer o.mu.Unlock()
		_, _ = o.w.Write(data) // The container goes on without its copy.
		return nil
	}))
}

func (o *outputCopy) close() {
	if o.w != nil {
		o.w.Close()
	}
}
