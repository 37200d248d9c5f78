package apply

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/runner/internal/store"
)

const journalVersion = 1

// A journal says enough of an apply to undo it from any point. Which steps have
// happened is told by which files are in the stage.
type journal struct {
	Version int           `json:"version"`
	Mark    store.OID     `json:"mark"`
	Stage   string        `json:"stage"` // The stage is a directory at the top of the work tree.
	Steps   []journalStep `json:"steps"`
}

type journalStep struct {
	Path     store.Path   `json:"path"`
	Existing store.Path   `json:"existing"`      // Existing is the nearest parent of Path that was there before.
	New      *fingerprint `json:"new,omitempty"` // New is nil for a deletion.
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

func (j *journal) newFile(i int) string { return path.Join(j.Stage, "new"+strconv.Itoa(i)) }
func (j *journal) oldFile(i int) string { return path.Join(j.Stage, "old"+strconv.Itoa(i)) }

// A Recovery says what [Recover] did.
type Recovery struct {
	RolledBack bool
	Stranded   bool     // The apply could not be rolled back because its stage is gone, as after git clean.
	SetAside   []string // The user edited these files after an interrupted apply had written them.
}

// Recover ends the apply that journalFile describes, if there is one. If its
// mark is the committed one it is completed, and otherwise it is undone.
// Recover can itself be interrupted and repeated.
func Recover(dir, journalFile string, committed store.OID) (Recovery, error) {
	var r Recovery
	j, err := fsutil.ReadJSON[journal](journalFile, journalVersion, 1<<30)
	if errors.Is(err, fs.ErrNotExist) {
		return r, nil
	}
	if err != nil {
		return r, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return r, err
	}
	defer root.Close()
	_, err = root.Lstat(j.Stage)
	r.Stranded = j.Mark != committed && err != nil && len(j.Steps) > 0
	r.RolledBack = j.Mark != committed && !r.Stranded
	for i, s := range slices.Backward(j.Steps) {
		if j.Mark == committed && s.New == nil {
			removeEmpty(root, path.Dir(string(s.Path)), ".")
		} else if r.RolledBack {
			if err := j.undo(root, i, &r); err != nil {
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
	if err := root.RemoveAll(j.Stage); err != nil {
		return r, err
	}
	return r, os.Remove(journalFile)
}

// undo takes back as much of step i as has happened.
func (j *journal) undo(root *os.Root, i int, r *Recovery) error {
	s := j.Steps[i]
	name := string(j.Steps[i].Path)
	_, err := root.Lstat(j.newFile(i))
	placed := s.New != nil && err != nil
	_, err = root.Lstat(j.oldFile(i))
	moved := err == nil
	now, _, err := lstat(root, name)
	if err != nil {
		return err
	}
	if now != nil && (placed || moved) {
		away := j.newFile(i)
		if !placed || fingerprintOf(now) != *s.New {
			away = path.Join(path.Dir(name), fmt.Sprintf("%.200s%s", path.Base(name), j.Stage))
			r.SetAside = append(r.SetAside, away)
		}
		if err := root.Rename(name, away); err != nil {
			return err
		}
	}
	if placed {
		// From here on the step must not count as placed, or a repeat would move the old file away.
		if _, err := root.Lstat(j.newFile(i)); err != nil {
			if err := root.WriteFile(j.newFile(i), nil, 0o600); err != nil {
				return err
			}
		}
	}
	if !moved {
		removeEmpty(root, path.Dir(name), string(s.Existing))
		return nil
	}
	if err := root.MkdirAll(path.Dir(name), 0o777); err != nil {
		return err
	}
	return root.Rename(j.oldFile(i), name)
}

// removeEmpty removes dir and its parents below stop, for as long as they are empty directories.
func removeEmpty(root *os.Root, dir, stop string) {
	for ; dir != stop && dir != "."; dir = path.Dir(dir) {
		info, _, _ := lstat(root, dir)
		if info != nil && (!info.IsDir() || root.Remove(dir) != nil) {
			return
		}
	}
}
