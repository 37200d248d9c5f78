package workspace

import (
	"context"
	"os"

	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// Names lists, in order, the files and symlinks that a sandbox would get of src.
func Names(ctx context.Context, src Source) ([]string, error) {
	scratch, err := os.MkdirTemp("", "agentspec-list-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	if err := git.Init(scratch, src.Repo.ObjectFormat, "main", ""); err != nil {
		return nil, err
	}
	_, files, err := list(ctx, src, store.Store(scratch))
	names := make([]string, len(files))
	for i, f := range files {
		names[i] = f.path
	}
	return names, err
}
