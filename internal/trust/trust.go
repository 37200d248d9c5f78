// Package trust remembers which grants the user has approved. Approvals are kept
// outside the repository, under the spec's real path, so none arrives with a clone.
package trust

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/advice"
	"github.com/agentspec/agentspec/internal/fsutil"
)

const (
	version = 1
	maxSize = 16 << 20
)

type approval struct {
	Version int          `json:"version"`
	Spec    string       `json:"spec"`
	Grants  []plan.Grant `json:"grants"`
}

// A Store holds one spec's approval.
type Store struct{ file, spec string }

// For returns the store for the spec at a real path.
func For(stateDir, spec string) Store {
	sum := sha256.Sum256([]byte(spec))
	return Store{filepath.Join(stateDir, "approvals", hex.EncodeToString(sum[:16])+".json"), spec}
}

// Unapproved returns those of grants that are not among the approved ones.
func (s Store) Unapproved(grants []plan.Grant) ([]plan.Grant, error) {
	if len(grants) == 0 {
		return nil, nil
	}
	a, err := s.read()
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(slices.Clone(grants), func(g plan.Grant) bool {
		return slices.Contains(a.Grants, plan.Grant{Kind: g.Kind, Text: g.Text})
	}), nil
}

// Approve records grants in place of what was approved before.
func (s Store) Approve(grants []plan.Grant) error {
	if err := os.MkdirAll(filepath.Dir(s.file), 0o700); err != nil {
		return err
	}
	return fsutil.WriteJSON(s.file, approval{version, s.spec, grants}, 0o600)
}

// Add records grants beside what was approved before.
func (s Store) Add(grants ...plan.Grant) error {
	a, err := s.read()
	if err != nil {
		return err
	}
	return s.Approve(append(a.Grants, grants...))
}

func (s Store) read() (approval, error) {
	a, err := fsutil.ReadJSON[approval](s.file, version, maxSize)
	if errors.Is(err, fs.ErrNotExist) {
		return a, nil
	}
	return a, advice.Wrap(err, "approve the spec again with  agentspec trust")
}
