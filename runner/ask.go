package runner

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/git"
)

const maxAnswer = 1 << 20

// Ask runs a job for its standard output alone, of up to 1 MiB. The job gets an empty workspace and no
// input, and nothing of it is kept. It is an error if the command does not exit 0.
func (r *Runner) Ask(ctx context.Context, job Job) (string, error) {
	r, err := r.accept(&job)
	if err != nil {
		return "", err
	}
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
	scratch := &Runner{workspace: filepath.Join(fsutil.RealPath(dir), "empty"), dirs: r.dirs, notify: orSilent(nil), engines: r.engines}
	defer func() { _ = fsutil.RemoveAll(scratch.dir()) }()
	if err := os.Mkdir(scratch.workspace, 0o700); err != nil {
		return "", err
	}
	out, err := os.Create(filepath.Join(dir, outputFile))
	if err != nil {
		return "", err
	}
	defer out.Close()
	job.Stdin, job.Stdout, job.Stderr, job.Apart, job.Notify = nil, out, nil, "", nil
	session, err := scratch.Start(ctx, job, Streams{Out: out})
	if err != nil {
		return "", err
	}
	run, err := session.Wait()
	if err != nil {
		return "", err
	}
	if info := run.Info(); *info.Exit != 0 {
		return "", fmt.Errorf("in the sandbox, %s exits with status %d", info.Command[0], *info.Exit)
	}
	answer, err := fsutil.ReadRegular(out.Name(), maxAnswer)
	return string(answer), err
}
