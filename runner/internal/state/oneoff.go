package state

import (
	"errors"
	"io/fs"
	"os"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/fsutil"
)

// oneOffFile is apart from the record, since the values of its variables may be secrets.
const oneOffFile = "oneoff.json"

type storedOneOff struct {
	Version int `json:"version"`
	plan.OneOff
}

// OneOff returns what the user has granted to this run alone.
func (run *Run) OneOff() (plan.OneOff, error) {
	stored, err := fsutil.ReadJSON[storedOneOff](run.Path(oneOffFile), version, maxRecordBytes)
	if errors.Is(err, fs.ErrNotExist) && len(run.Flags) == 0 {
		return plan.OneOff{}, nil
	}
	return stored.OneOff, err
}

// SetOneOff stores the grants of this start for the next one, and lists them in the record, which it does not save.
func (run *Run) SetOneOff(o plan.OneOff) error {
	run.Flags = o.Flags()
	if o.IsZero() {
		return os.RemoveAll(run.Path(oneOffFile))
	}
	return fsutil.WriteJSON(run.Path(oneOffFile), storedOneOff{version, o}, 0o600)
}
