package risk

import (
	"bytes"
	"context"
	"path"
	"regexp"
	"strconv"
	"strings"

	"github.com/agentspec/agentspec/runner/internal/store"
)

// What a sync leaves of a conflict is known by its looks, so that it is marked in a fork too, or after a rename.

// The labels of the conflict markers that a sync writes.
const (
	AgentLabel = "the agent's version"
	UserLabel  = "the user's version"
)

// The reasons for marking what is left of a conflict.
const (
	hasMarkers = "it still has the conflict markers of a sync"
	isAside    = "it is the agent's side of a conflict, which a sync set aside"
)

const asideSuffix = "~agent"

var asidePattern = regexp.MustCompile(asideSuffix + `\d*(/|$)`)

// AsideName returns the nth choice of a name, counting from 1, for the agent's side of a conflict at a path.
func AsideName(file string, n int) string {
	const maxNameBytes = 255
	suffix := asideSuffix
	if n > 1 {
		suffix += strconv.Itoa(n)
	}
	dir, name := path.Split(file)
	if room := maxNameBytes - len(suffix); len(name) > room {
		name = strings.ToValidUTF8(name[:room], "")
	}
	return dir + name + suffix
}

// countMarkers counts the lines that open or close a conflict of a sync.
func countMarkers(content []byte) int {
	count := 0
	for _, marker := range []string{"<<<<<<< " + AgentLabel, ">>>>>>> " + UserLabel} {
		count += bytes.Count(content, []byte("\n"+marker))
		if bytes.HasPrefix(content, []byte(marker)) {
			count++
		}
	}
	return count
}

// markUnresolved marks each change that adds what a sync left of a conflict. after has a sample of each new version.
func markUnresolved(
	ctx context.Context, s store.Store, changes []store.Change, after map[store.OID]sample, marks map[string]string,
) error {
	var suspects []store.Change
	var versions []store.OID
	for _, c := range changes {
		switch {
		case marks[c.Path] != "":
		case c.Old.Mode == store.Absent && asidePattern.MatchString(c.Path):
			marks[c.Path] = isAside
		case after[c.New.OID].mayHaveMarkers:
			suspects = append(suspects, c)
			versions = append(versions, c.New.OID)
			if c.Old.Mode.IsFile() {
				versions = append(versions, c.Old.OID)
			}
		}
	}
	counts := map[store.OID]int{}
	err := s.Heads(ctx, versions, store.MaxText, func(oid store.OID, content []byte, _ int64) { counts[oid] = countMarkers(content) })
	for _, c := range suspects {
		if counts[c.New.OID] > counts[c.Old.OID] {
			marks[c.Path] = hasMarkers
		}
	}
	return err
}
