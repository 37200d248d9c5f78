package supervise

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/runner/internal/sandbox"
	"github.com/agentspec/agentspec/runner/internal/state"
)

const maxAnswer = 1 << 20

// Ask runs a job in an empty workspace and returns its standard output. Nothing of it is kept.
func (s Supervisor) Ask(ctx context.Context, job Job) (string, error) {
	// The mounts are judged, and an image's layout is found, by the real workspace.
	repo, err := git.Discover(ctx, s.Workspace.Path)
	if err != nil {
		return "", err
	}
	if err := checkExposure(ctx, s.Workspace, repo, job); err != nil {
		return "", err
	}
	facts, err := s.hostFacts(ctx, job, git.Repo{})
	if err != nil {
		return "", err
	}
	job.imageDir, err = s.imageBuilder(job, facts.Platform).Base(ctx)
	if err != nil {
		return "", err
	}
	job.Detached = false
	var out answer
	if err := s.runInScratch(ctx, &out, job); err != nil {
		return "", err
	}
	if len(out) > maxAnswer {
		return "", fmt.Errorf("the command printed more than %d MiB", maxAnswer>>20)
	}
	return string(out), nil
}

// An answer keeps what is written to it until it is longer than maxAnswer.
type answer []byte

func (a *answer) Write(p []byte) (int, error) {
	if len(*a) <= maxAnswer {
		*a = append(*a, p...)
	}
	return len(p), nil
}

// runInScratch runs a job with no input in a workspace that is then thrown away. It fails unless the command exits 0.
func (s Supervisor) runInScratch(ctx context.Context, stdout io.Writer, job Job) error {
	dir, err := os.MkdirTemp("", "agentspec-ask-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	w := state.Open(s.Workspace.Dirs, filepath.Join(fsutil.RealPath(dir), "empty"), nil)
	defer func() { _ = fsutil.RemoveAll(w.Dir) }()
	if err := os.Mkdir(w.Path, 0o700); err != nil {
		return err
	}
	admitted, err := Supervisor{Workspace: w, engines: s.engines}.Admit(ctx, job)
	if err != nil {
		return err
	}
	out, errs, closeGates := sandbox.GateOutput(stdout, nil)
	defer closeGates()
	record, err := admitted.Run(ctx, Wiring{Stdio: sandbox.Stdio{In: strings.NewReader(""), Out: out, Err: errs}, Stop: ctx.Done()})
	switch {
	case err != nil:
		return err
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case *record.Exit != 0:
		return fmt.Errorf("in the sandbox, %s exits with status %d", record.Command[0], *record.Exit)
	}
	return nil
}
