package state

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"time"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/wire/inside"
)

const (
	turnFile     = "turn.json"
	answerFile   = "answer"
	maxTurnBytes = 64 << 10
)

// A Turn is the part of a listing that changes often. It has a file of its own, which only the supervisor writes,
// so that it needs no lock. It decides nothing, so it is not synced, and a file that cannot be read counts as empty.
type Turn struct {
	Version  int             `json:"version"`
	Activity inside.Activity `json:"activity,omitempty"`
	Since    time.Time       `json:"since,omitzero"`
	Prompt   string          `json:"prompt,omitempty"`
	Message  string          `json:"message,omitempty"`
	// Files counts the changed files as of FilesRead. That is zero if they have not been read since the run was last started.
	Files     int       `json:"files,omitempty"`
	FilesRead time.Time `json:"filesRead,omitzero"`
}

// SaveTurn replaces the run's turn. It does not touch the record, so any goroutine may call it.
func (run *Run) SaveTurn(t Turn) error {
	t.Version = version
	data, err := json.Marshal(t)
	if err != nil {
		return err
	}
	return run.replaceUnsynced(turnFile, data)
}

func (run *Run) loadTurn() {
	run.Turn, _ = fsutil.ReadJSON[Turn](run.Path(turnFile), version, maxTurnBytes)
}

// SaveAnswer replaces what the agent said at the end of its latest turn. Any goroutine may call it.
func (run *Run) SaveAnswer(answer string) error {
	return run.replaceUnsynced(answerFile, []byte(answer))
}

// Answer returns what [Run.SaveAnswer] was last given, or "" if it was never called.
func (run *Run) Answer() (string, error) {
	data, err := os.ReadFile(run.Path(answerFile))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return string(data), err
}

func (run *Run) replaceUnsynced(name string, data []byte) error {
	next := run.Path(name + ".next")
	if err := os.WriteFile(next, data, 0o600); err != nil {
		return err
	}
	return os.Rename(next, run.Path(name))
}
