// Package pager shows long and untrusted text on a terminal.
package pager

import (
	"cmp"
	"context"
	"io"
	"os"

	"github.com/agentspec/agentspec/internal/base/program"
)

// Page sends what write writes through the user's pager, or straight to out if there is none.
func Page(out *os.File, write func(io.Writer) error) error {
	command, set := os.LookupEnv("AGENTSPEC_PAGER")
	if !set {
		command, set = os.LookupEnv("PAGER")
	}
	if _, err := program.Find("less"); !set && err == nil && os.Getenv("TERM") != "dumb" {
		command = "less"
	}
	if command == "" || command == "cat" {
		return write(out)
	}
	// Quit if it fits one screen, and pass colours through.
	env := program.UserEnv("LESS=" + cmp.Or(os.Getenv("LESS"), "FX") + " -R")
	cmd := program.Context{Env: env}.Command(context.Background(), "sh", "-c", command)
	cmd.Stdout = out
	cmd.Stderr = os.Stderr
	in, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	pipe := &failureWriter{Writer: in}
	err = write(pipe)
	in.Close()
	if waitErr := cmd.Wait(); waitErr != nil && cmd.ProcessState.ExitCode() >= 126 {
		return write(out) // the shell could not start it
	}
	if pipe.failed {
		return nil // the user has quit it
	}
	return err
}

// A failureWriter remembers whether a write has failed.
type failureWriter struct {
	io.Writer
	failed bool
}

func (w *failureWriter) Write(p []byte) (int, error) {
	n, err := w.Writer.Write(p)
	w.failed = w.failed || err != nil
	return n, err
}
