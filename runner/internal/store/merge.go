package store

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/agentspec/agentspec/internal/base/git"
)

// Labels name the two sides in conflict markers.
type Labels struct{ Ours, Theirs string }

// An Outcome says how a merge went.
type Outcome int

// The outcomes of a merge.
const (
	NotText Outcome = iota // One of the versions is binary, and there is no merged text.
	Markers                // The edits overlap, and the text has both between conflict markers.
	Clean                  // The text has both edits.
)

// Merged is the result of a merge.
type Merged struct {
	Outcome Outcome
	Text    string
}

// Merge combines two edits of one file, as git does. base is empty if both sides added the file.
func (s Store) Merge(ctx context.Context, r *Reader, ours io.Reader, base, theirs OID, labels Labels) (Merged, error) {
	dir, err := os.MkdirTemp(string(s), "merge-")
	if err != nil {
		return Merged{}, err
	}
	defer os.RemoveAll(dir)
	args := []string{"merge-file", "--stdout", "-L", labels.Ours, "-L", "base", "-L", labels.Theirs}
	for i, fill := range []func(io.Writer) error{
		func(w io.Writer) error { _, err := io.Copy(w, ours); return err },
		func(w io.Writer) error { return r.copyIfAny(w, base) },
		func(w io.Writer) error { return r.Copy(w, theirs) },
	} {
		f, err := os.Create(filepath.Join(dir, strconv.Itoa(i)))
		if err != nil {
			return Merged{}, err
		}
		if err := errors.Join(fill(f), f.Close()); err != nil {
			return Merged{}, err
		}
		args = append(args, f.Name())
	}
	text, err := s.git().Output(ctx, nil, args...)
	const maxConflicts = 127 // Up to this, git's status is the number of conflicts.
	switch status := git.Status(err); {
	case err == nil:
		return Merged{Clean, text}, nil
	case status > 0 && status <= maxConflicts:
		return Merged{Markers, text}, nil
	case strings.Contains(err.Error(), "Cannot merge binary files"):
		return Merged{Outcome: NotText}, nil
	}
	return Merged{}, err
}

func (r *Reader) copyIfAny(w io.Writer, oid OID) error {
	if oid == "" {
		return nil
	}
	return r.Copy(w, oid)
}
