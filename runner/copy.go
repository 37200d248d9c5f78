package runner

import (
	"context"

	"github.com/agentspec/agentspec/runner/internal/transfer"
)

// CopyOptions are the user's say-so for [Run.CopyOut].
type CopyOptions struct {
	// Overwrite lets files of the host be replaced.
	Overwrite bool
	// Allow holds paths of the host at or below which marked files may be written.
	Allow []string
}

// Copied is what a copy has written.
type Copied struct {
	Path  string // of its top on the host; empty for a copy into a run
	Files int
	Bytes int64
	// Skipped names the symlinks, special files and .git directories that were left out. The names may be the agent's.
	Skipped []string
}

// CopyOut copies a file or a directory of the sandbox, ignored or not, to dest, or into dest if that is a directory.
// A relative source is in the workspace, which is all that can be reached once the run has ended.
//
// It follows and makes no symlink. It writes nothing if it would replace a file, or put a marked one in a work tree, unless o agrees.
func (run *Run) CopyOut(ctx context.Context, source, dest string, o CopyOptions) (Copied, error) {
	if err := run.stored.Load(); err != nil {
		return Copied{}, err
	}
	result, err := transfer.Out(run.logged(ctx), run.stored, source, dest, transfer.Options(o))
	return Copied(result), publicError(err)
}

// CopyIn copies a file or a directory of the host to dest in the sandbox, or into dest if that is a directory.
// It replaces files. What it puts in the workspace counts as the agent's change when the run is next recorded.
func (run *Run) CopyIn(ctx context.Context, source, dest string) (Copied, error) {
	if err := run.stored.Load(); err != nil {
		return Copied{}, err
	}
	result, err := transfer.In(run.logged(ctx), run.stored, source, dest)
	return Copied(result), publicError(err)
}
