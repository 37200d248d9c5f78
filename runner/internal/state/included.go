package state

import (
	"errors"
	"io/fs"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/runner/internal/workspace"
)

const (
	includedFile    = "included.json"
	includedVersion = 1
)

// Included is the ignored files that a run was given. It lies beside the run's own copy of them, and goes with the run.
type Included struct {
	Version int
	Files   []workspace.IncludedFile
	Earlier []workspace.IncludedFile // The agent may still know the values of these versions.
}

// Included returns what [Run.SaveIncluded] last wrote, if anything.
func (r *Run) Included() (Included, error) {
	in, err := fsutil.ReadJSON[Included](r.Path(includedFile), includedVersion, 1<<30)
	if errors.Is(err, fs.ErrNotExist) {
		return Included{}, nil
	}
	return in, err
}

// SaveIncluded is for the run's supervisor.
func (r *Run) SaveIncluded(in Included) error {
	in.Version = includedVersion
	return fsutil.WriteJSON(r.Path(includedFile), in, 0o600)
}
