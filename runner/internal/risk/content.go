package risk

import (
	"context"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/runner/internal/store"
)

// The reasons for a mark that comes from what a file holds.
const (
	namesProgram = "it gives a version manager a path to run"
	unsearched   = "it cannot be searched for new hosts"
)

// versionFiles hold only a version, unless they hold the path of an interpreter.
var versionFiles = strings.Fields(".python-version .ruby-version .node-version .nvmrc .java-version .go-version .bazelversion")

var pathInVersion = regexp.MustCompile(`(?m)^[^#\n]*[/\\]`)

// contentMarks returns the reason for each change that is marked for what the file holds.
func contentMarks(ctx context.Context, s store.Store, changes []store.Change) (map[string]string, error) {
	marks, err := textMarks(ctx, s, changes)
	if err != nil {
		return nil, err
	}
	searched := slices.DeleteFunc(slices.Clone(changes), func(c store.Change) bool {
		return c.New.Mode == store.Absent || c.New == c.Old || !isLockFile(c.Path) && !isVersionFile(c.Path)
	})
	if len(searched) == 0 {
		return marks, nil
	}
	sizes, err := s.Sizes(ctx, searched)
	if err != nil {
		return nil, err
	}
	blobs, err := s.Reader(ctx)
	if err != nil {
		return nil, err
	}
	defer blobs.Close()
	for _, c := range searched {
		reason, err := search(c, sizes, blobs)
		if err != nil {
			return nil, err
		}
		if reason != "" {
			marks[c.Path] = reason
		}
	}
	return marks, nil
}

func isVersionFile(file string) bool { return slices.Contains(versionFiles, fold(path.Base(file))) }

// search returns why a change to a lock file or a version file is marked, or "".
func search(c store.Change, sizes map[store.OID]int64, blobs *store.Reader) (string, error) {
	switch size := sizes[c.New.OID]; {
	case size < 0: // Only the user's repository has it, so it is not the agent's work.
		return "", nil
	case c.New.Mode == store.Symlink && isVersionFile(c.Path):
		return namesProgram, nil
	case c.New.Mode == store.Symlink || size > store.MaxText:
		return unsearched, nil
	}
	after, err := blobs.Text(c.New.OID)
	if err != nil {
		return "", err
	}
	if isVersionFile(c.Path) {
		if pathInVersion.MatchString(strings.TrimPrefix(after, "lts/")) {
			return namesProgram, nil
		}
		return "", nil
	}
	before := ""
	if size := sizes[c.Old.OID]; c.Old.Mode.IsFile() && size >= 0 && size <= store.MaxText {
		before, err = blobs.Text(c.Old.OID)
		if err != nil {
			return "", err
		}
	}
	return newHosts(c.Path, before, after), nil
}
