package state

import (
	"encoding/json"
	"os"
	"slices"
	"time"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/runner/internal/answers"
)

// denialsFile is apart from the record, since it changes often and no work is lost with it.
const denialsFile = "denials.json"

// Denials are the figures of a run's denied requests.
type Denials struct {
	Version int            `json:"version"`
	Count   int            `json:"count"`
	Held    []answers.Held `json:"held,omitempty"`
}

// readDenials returns the zero value if there are none, or if a crash has spoiled the file.
func (run *Run) readDenials(state State) Denials {
	d, err := fsutil.ReadJSON[Denials](run.Path(denialsFile), version, 1<<20)
	if err != nil {
		return Denials{}
	}
	d.Held = slices.DeleteFunc(d.Held, func(h answers.Held) bool { return state != Running || time.Now().After(h.Until) })
	return d
}

// SaveDenials replaces the figures of the run in dir. It does not wait for the disk.
func SaveDenials(dir string, d Denials) error {
	d.Version = version
	data, err := json.Marshal(d)
	if err != nil {
		return err
	}
	file := (&Run{Dir: dir}).Path(denialsFile)
	if err := os.WriteFile(file+".next", data, 0o600); err != nil {
		return err
	}
	return os.Rename(file+".next", file)
}
