package apply

import (
	"io/fs"
	"path"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/runner/internal/store"
)

var foldsCase = fsutil.FoldsCase

// collisions finds the new files that a case-insensitive disk would take for others among the changes.
func collisions(changes []store.Change) (conflicts []Conflict) {
	spellings := map[string]string{}
	for _, c := range changes {
		if c.New.Mode == store.Absent {
			continue
		}
		for p := c.Path; p != "."; p = path.Dir(p) {
			if other, seen := spellings[fsutil.Fold(p)]; seen && other != p {
				conflicts = append(conflicts, Conflict{c.Path, Reason("on this disk, " + p + " and " + other + " are one name")})
				break
			}
			spellings[fsutil.Fold(p)] = p
		}
	}
	return conflicts
}

// otherSpelling returns the path under which a case-insensitive disk has name, if that differs from it.
func (p *Plan) otherSpelling(name string) string {
	onDisk := "."
	for part := range strings.SplitSeq(name, "/") {
		entries, _ := fs.ReadDir(p.tree.root.FS(), onDisk)
		sameName := func(e fs.DirEntry) bool { return fsutil.Fold(e.Name()) == fsutil.Fold(part) }
		if i := slices.IndexFunc(entries, sameName); i >= 0 {
			part = entries[i].Name()
		}
		onDisk = path.Join(onDisk, part)
	}
	if norm.NFC.String(onDisk) == norm.NFC.String(name) {
		return ""
	}
	return onDisk
}
