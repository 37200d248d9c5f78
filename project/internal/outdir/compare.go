package outdir

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/diff"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/targets"
)

// A Difference is a file that is not what the spec gives.
type Difference struct {
	Path, Problem string
	have, want    []byte // the two contents of a file that differs
}

func (d Difference) String() string { return d.Path + " " + d.Problem }

const stray = "does not belong there"

// Compare returns each file of a target that is missing, differs or does not belong.
func (d Dir) Compare(a *targets.Artifact) (stale []Difference) {
	dir := d.Path(a.Target)
	if p := d.obstacleTo(a); p != "" {
		return []Difference{{Path: p, Problem: "is not a directory"}}
	}
	for _, name := range slices.Sorted(maps.Keys(a.Files)) {
		path := filepath.Join(dir, name)
		data, err := fsutil.ReadRegular(path, maxFileSize)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			stale = append(stale, Difference{Path: path, Problem: "is missing"})
		case err != nil:
			stale = append(stale, Difference{Path: path, Problem: fmt.Sprintf("differs: %v", cmp.Or(errors.Unwrap(err), err))})
		case !bytes.Equal(fsutil.Text(data), a.Files[name]): // git may have checked the file out with CRLF
			stale = append(stale, Difference{path, "differs", fsutil.Text(data), a.Files[name]})
		}
	}
	for _, path := range d.extra(a) {
		stale = append(stale, Difference{Path: path, Problem: stray})
	}
	return stale
}

// Strays returns what agentspec's own directory holds besides all of a spec's artifacts, and hidden files such as .gitattributes.
func (d Dir) Strays(all []*targets.Artifact) (strays []Difference) {
	if d.Sub == "" || d.obstacle(d.Path("")) != "" {
		return nil
	}
	entries, _ := os.ReadDir(d.Path("")) // the directory may not exist
	for _, e := range entries {
		name := plan.Target(e.Name())
		if name[0] != '.' && !d.isOtherSpecs(e.Name()) &&
			!slices.ContainsFunc(all, func(a *targets.Artifact) bool { return a.Target == name }) {
			strays = append(strays, Difference{Path: d.Path(name), Problem: stray})
		}
	}
	return strays
}

// Patch returns the first line of the file that differs, and at most limit lines of a diff from it to what the spec gives.
func (d Difference) Patch(limit int) (first int, lines []string) {
	if d.want == nil {
		return 0, nil
	}
	same := 0
	for same < min(len(d.have), len(d.want)) && d.have[same] == d.want[same] {
		same++
	}
	const longest, header = 1000, 3 // the header is written here, as a path may hold a line break
	lines = []string{"--- " + d.Path, "+++ what the spec gives"}
	patch := strings.Split(strings.TrimSuffix(string(diff.Diff("a", d.have, "b", d.want)), "\n"), "\n")[header:]
	for _, line := range patch[:min(len(patch), limit)] {
		lines = append(lines, text.Clip(line, longest))
	}
	if len(patch) > limit {
		lines = append(lines, "and "+text.Count(len(patch)-limit, "more line"))
	}
	return 1 + bytes.Count(d.have[:same], []byte("\n")), lines
}
