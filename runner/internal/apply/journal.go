package apply

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/treepath"
)

const journalVersion = 1

// A Transaction names one writing of the work tree. It counts once the run's record has that name.
type Transaction string

// NewTransaction returns a name that no other has.
func NewTransaction() Transaction { return Transaction(rand.Text()) }

// A journal says enough of a transaction to roll it back from any point. Which steps have
// happened is told by which files are in the stage.
type journal struct {
	Version     int             `json:"version"`
	Transaction Transaction     `json:"mark"`
	Stage       string          `json:"stage"` // A directory of this name is at the top of the work tree, and of each of Mounts.
	Mounts      []treepath.Path `json:"mounts,omitempty"`
	Steps       []journalStep   `json:"steps"`
}

type journalStep struct {
	Path     treepath.Path `json:"path"`
	Existing treepath.Path `json:"existing"`        // Existing is the nearest parent of Path that was there before.
	Mount    treepath.Path `json:"mount,omitempty"` // Mount is the nearest mount point above Path, if the work tree has one.
	New      *fingerprint  `json:"new,omitempty"`   // New is nil for a deletion.
}

// A fingerprint tells whether a file has been edited. Unlike a stamp, it survives a rename.
type fingerprint struct {
	Size     int64       `json:"size"`
	Modified int64       `json:"modified"`
	Mode     fs.FileMode `json:"mode"`
}

func fingerprintOf(info fs.FileInfo) fingerprint {
	return fingerprint{Size: info.Size(), Modified: info.ModTime().UnixNano(), Mode: info.Mode()}
}

func (j *journal) save(file string) error {
	if err := fsutil.WriteJSON(file, j, 0o600); err != nil {
		return err
	}
	return fsutil.Sync(path.Dir(file))
}

func (j *journal) stages() []string {
	stages := []string{j.Stage}
	for _, mount := range j.Mounts {
		stages = append(stages, path.Join(string(mount), j.Stage))
	}
	return stages
}

func (j *journal) newFile(i int) string { return j.staged("new", i) }
func (j *journal) oldFile(i int) string { return j.staged("old", i) }

func (j *journal) staged(prefix string, i int) string {
	return path.Join(string(j.Steps[i].Mount), j.Stage, prefix+strconv.Itoa(i))
}

// A Recovery says what [Recover] did.
type Recovery struct {
	RolledBack bool
	Stranded   bool     // The apply could not be rolled back because its stage is gone, as after git clean.
	SetAside   []string // The user edited these files after an interrupted apply had written them.
}

// Recover ends the transaction that journalFile describes, if there is one. If it
// is the committed one it is completed, and otherwise it is rolled back.
// Recover can itself be interrupted and repeated.
func Recover(dir, journalFile string, committed Transaction) (Recovery, error) {
	var r Recovery
	j, err := fsutil.ReadJSON[journal](journalFile, journalVersion, 1<<30)
	if errors.Is(err, fs.ErrNotExist) {
		return r, nil
	}
	if err != nil {
		return r, err
	}
	tree, err := OpenTree(dir)
	if err != nil {
		return r, err
	}
	defer tree.Close()
	counts := j.Transaction == committed
	stageIsGone := slices.ContainsFunc(j.stages(), func(stage string) bool { return !tree.has(stage) })
	r.Stranded = !counts && stageIsGone && len(j.Steps) > 0
	r.RolledBack = !counts && !r.Stranded
	for i, s := range slices.Backward(j.Steps) {
		if counts && s.New == nil {
			tree.removeEmpty(path.Dir(string(s.Path)), ".")
		} else if r.RolledBack {
			if err := j.rollBack(tree, i, &r); err != nil {
				return r, fmt.Errorf("cannot restore %s from %s: %w", s.Path, path.Join(dir, j.oldFile(i)), err)
			}
		}
	}
	// The journal's steps are cleared before the stage is removed, since a file that is missing from the stage counts as placed.
	// A journal without steps is not written again, since the disk may be full.
	if r.RolledBack && len(j.Steps) > 0 {
		j.Steps = nil
		if err := j.save(journalFile); err != nil {
			return r, err
		}
	}
	for _, stage := range j.stages() {
		if err := tree.root.RemoveAll(stage); err != nil {
			return r, err
		}
	}
	return r, os.Remove(journalFile)
}

// rollBack takes back as much of step i as has happened.
func (j *journal) rollBack(tree Tree, i int, r *Recovery) error {
	s := j.Steps[i]
	name := string(j.Steps[i].Path)
	placed := s.New != nil && !tree.has(j.newFile(i))
	moved := tree.has(j.oldFile(i))
	now, _, err := tree.lstat(name)
	if err != nil {
		return err
	}
	if now != nil && (placed || moved) {
		away := j.newFile(i)
		if !placed || fingerprintOf(now) != *s.New {
			away = path.Join(path.Dir(name), fmt.Sprintf("%.200s%s", path.Base(name), j.Stage))
			r.SetAside = append(r.SetAside, away)
		}
		if err := tree.root.Rename(name, away); err != nil {
			return err
		}
	}
	// From here on the step must not count as placed, or a repeat would move the old file away.
	if placed && !tree.has(j.newFile(i)) {
		if err := tree.root.WriteFile(j.newFile(i), nil, 0o600); err != nil {
			return err
		}
	}
	if !moved {
		tree.removeEmpty(path.Dir(name), string(s.Existing))
		return nil
	}
	if err := tree.root.MkdirAll(path.Dir(name), 0o777); err != nil {
		return err
	}
	return tree.root.Rename(j.oldFile(i), name)
}
