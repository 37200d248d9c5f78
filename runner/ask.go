package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/agentspec/agentspec/internal/fsutil"
)

// Ask runs a job for its output alone, with an empty workspace, and keeps nothing of it.
func (r *Runner) Ask(ctx context.Context, job Job) (string, error) {
	if _, err := r.unpackedImage(ctx, job); err != nil { // a layout is found in the real workspace
		return "", err
	}
	dir, err := os.MkdirTemp("", "agentspec-ask-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(dir)
	scratch := &Runner{workspace: filepath.Join(fsutil.RealPath(dir), "empty"), dirs: r.dirs, notify: func(string) {}}
	defer func() { _ = fsutil.RemoveAll(scratch.dir()) }()
	null, nullErr := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	out, outErr := os.Create(filepath.Join(dir, "output"))
	defer null.Close()
	defer out.Close()
	if err := errors.Join(nullErr, outErr, os.Mkdir(scratch.workspace, 0o700)); err != nil {
		return "", err
	}
	job.Stdin, job.Stdout, job.Stderr = null, out, null
	run, err := scratch.Run(ctx, job)
	if err != nil {
		return "", err
	}
	if status := *run.record.Exit; status != 0 {
		return "", fmt.Errorf("in the image, %s exits with status %d", job.Command[0], status)
	}
	answer, err := fsutil.ReadRegular(out.Name(), 1<<20)
	return string(answer), err
}
