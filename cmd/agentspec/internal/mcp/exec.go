package mcp

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"

	"github.com/agentspec/agentspec/runner"
)

type execInput struct {
	runInput
	timeoutInput
	Command []string `json:"command" jsonschema:"a program and its arguments; no shell reads them"`
}

type execOutput struct {
	Exit     *int   `json:"exit,omitempty"`
	TimedOut bool   `json:"timedOut,omitempty" jsonschema:"the command was ended for that"`
	Output   string `json:"output" jsonschema:"the end of its standard output and error"`
	Omitted  int64  `json:"omitted,omitempty" jsonschema:"bytes before that; to read all, send it to a file and read that in parts"`
}

func (s *server) exec(ctx context.Context, in execInput) (out execOutput, err error) {
	_, run, err := s.find(ctx, in.Run)
	if err != nil {
		return out, err
	}
	if len(in.Command) == 0 {
		return out, errors.New("give a command")
	}
	noInput, err := os.Open(os.DevNull)
	if err != nil {
		return out, err
	}
	defer noInput.Close()
	printed, theirs, err := os.Pipe()
	if err != nil {
		return out, err
	}
	defer printed.Close()
	var end tail
	read := make(chan struct{})
	go func() {
		defer close(read)
		_, _ = io.Copy(&end, printed) // It ends when theirs is closed.
	}()

	running, cancel := in.bound(ctx)
	defer cancel()
	status, err := run.Exec(running, in.Command, ".", runner.Stdio{In: noInput, Out: theirs, Err: theirs})
	theirs.Close()
	<-read
	out = execOutput{Output: strings.ToValidUTF8(string(end.data), "\ufffd"), Omitted: end.omitted}
	if running.Err() != nil {
		out.TimedOut = true
		return out, nil
	}
	out.Exit = &status
	return out, err
}

// A tail keeps the last page of what is written to it.
type tail struct {
	data    []byte
	omitted int64
}

func (t *tail) Write(p []byte) (int, error) {
	t.data = append(t.data, p...)
	excess := max(0, len(t.data)-pageBytes)
	t.data = t.data[excess:]
	t.omitted += int64(excess)
	return len(p), nil
}
