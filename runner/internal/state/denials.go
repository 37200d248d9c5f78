package state

import (
	"encoding/json"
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

// SaveDenials replaces the run's figures. It does not touch the record, so any goroutine may call it.
func (run *Run) SaveDenials(d Denials) error {
	d.Version = version
	data, err := json.Marshal(d)
	if err != nil {
		return err
	}
	return run.replaceUnsynced(denialsFile, data)
}
