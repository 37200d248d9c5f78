// Package pager shows long and untrusted text on a terminal.
package pager

import (
	"cmp"
	"io"
	"os"
	"os/exec"
)

// Page sends what write writes through the user's pager, or straight to out if there is none.
func Page(out *os.File, write func(io.Writer) error) error {
	command, set := os.LookupEnv("AGENTSPEC_PAGER")
	if !set {
		command, set = os.LookupEnv("PAGER")
	}
	if _, err := exec.LookPath("less"); !set && err == nil && os.Getenv("TERM") != "dumb" {
		command = "less"
	}
	if command == "" || command == "cat" {
		return write(out)
	}
	cmd := exec.Command("sh", "-c", command)
	cmd.Stdout, cmd.Stderr = out, os.Stderr
	// Quit if it fits one screen, and pass colours through.
	cmd.Env = append(os.Environ(), "LESS="+cmp.Or(os.Getenv("LESS"), "FX")+" -R")
	in, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	pipe := &watched{Writer: in}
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

type watched struct {
	io.Writer
	failed bool
}

func (w *watched) Write(p []byte) (int, error) {
	n, err := w.Writer.Write(p)
	w.failed = w.failed || err != nil
	return n, err
}
