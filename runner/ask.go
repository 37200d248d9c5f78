package runner

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/agentspec/agentspec/internal/fsutil"
	"github.com/agentspec/agentspec/internal/git"
)

// Ask runs a job for its output alone, with an empty workspace, and keeps nothing of it.
func (r *Runner) Ask(ctx context.Context, job Job) (string, error) {
	h, err := r.host(ctx, job, git.Repo{})
	if err != nil {
		return "", err
	}
	if job.imageDir, err = r.unpackedImage(ctx, job, h.Platform); err != nil { // a layout is found in the real workspace
		return "", err
	}
	return r.inScratch(ctx, job)
}

func (r *Runner) inScratch(ctx context.Context, job Job) (string, error) {
	dir, err := os.MkdirTemp("", "agentspec-ask-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(dir)
	scratch := &Runner{workspace: filepath.Join(fsutil.RealPath(dir), "empty"), dirs: r.dirs, notify: func(string) {}, engines: r.engines}
	defer func() { _ = scratch.Forget() }()
	if err := os.Mkdir(scratch.workspace, 0o700); err != nil {
		return "", err
	}
	answer, _, err := scratch.Capture(ctx, job)
	return answer, err
}

// Capture runs a job that has no input and must succeed, and returns its output.
func (r *Runner) Capture(ctx context.Context, job Job) (string, *Run, error) {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return "", nil, err
	}
	defer null.Close()
	out, err := os.CreateTemp("", "agentspec-output-")
	if err != nil {
		return "", nil, err
	}
	defer os.RemoveAll(out.Name())
	defer out.Close()
	job.Stdin, job.Stdout, job.Stderr = null, out, null
	run, err := r.Run(ctx, job)
	if err != nil {
		return "", nil, err
	}
	if status := *run.record.Exit; status != 0 {
		return "", nil, fmt.Errorf("in the sandbox, %s exits with status %d", job.Command[0], status)
	}
	answer, err := fsutil.ReadRegular(out.Name(), 1<<20)
	return string(answer), run, err
}
