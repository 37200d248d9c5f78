package lives

import (
	"fmt"
	"strings"
)

// paths are all the files that there can be.
var paths = [...]string{"t/a", "t/b", "t/d/c", "t/d/e", "t/d/deep/f", "t/g/h"}

// A tree has a file for each of the paths.
type tree [len(paths)]file

// A file has a few lines that can be edited, so far apart that git merges each by itself. The zero file is absent.
type file struct {
	exists, executable bool
	lines              [3]string
}

func newFile(word string) file { return file{exists: true, lines: [3]string{word, word, word}} }

// text returns the content of a file at path. No two paths have a line in common, so git sees no renames.
func (f file) text(path string) string {
	var text strings.Builder
	for i, line := range f.lines {
		fmt.Fprintln(&text, line)
		for j := range 4 {
			fmt.Fprintln(&text, path, i, j)
		}
	}
	return text.String()
}

// onDisk describes the files as [testenv.Tree] does.
func (t tree) onDisk() map[string]string {
	all := map[string]string{}
	for i, f := range t {
		switch {
		case f.executable:
			all[paths[i]] = "exec " + f.text(paths[i])
		case f.exists:
			all[paths[i]] = "file " + f.text(paths[i])
		}
	}
	return all
}

// changedFrom returns the index of each file that differs from base's.
func (t tree) changedFrom(base tree) (changed []int) {
	for i := range t {
		if t[i] != base[i] {
			changed = append(changed, i)
		}
	}
	return changed
}

// An outcome says how two edits of one file go together.
type outcome int

const (
	clean    outcome = iota
	markers          // They overlap, and the merged file has both. The markers have no labels.
	deleted          // One side deleted the file. The merged file is the other side's.
	twoModes         // Both added the same text, and only one side made it executable.
)

// merge combines two edits of base.
func merge(base, ours, theirs file) (file, outcome) {
	if only, ok := pick(base, ours, theirs); ok {
		return only, clean
	}
	if !ours.exists {
		return theirs, deleted
	}
	if !theirs.exists {
		return ours, deleted
	}
	merged := file{exists: true}
	merged.executable, _ = pick(base.executable, ours.executable, theirs.executable) // Two of three bits are always equal.
	result := clean
	if !base.exists {
		result = twoModes
	}
	for i := range merged.lines {
		line, ok := pick(base.lines[i], ours.lines[i], theirs.lines[i])
		if !ok {
			line = "<<<<<<<\n" + ours.lines[i] + "\n=======\n" + theirs.lines[i] + "\n>>>>>>>"
			result = markers
		}
		merged.lines[i] = line
	}
	return merged, result
}

// pick returns the side that changed. It reports false if both did, and in different ways.
func pick[T comparable](base, ours, theirs T) (T, bool) {
	if ours == base {
		return theirs, true
	}
	return ours, theirs == base || theirs == ours
}

// mergeTrees brings some of their files into ours, and returns the outcome for each file that conflicts.
func mergeTrees(base, ours, theirs tree, which []int) (tree, map[int]outcome) {
	conflicts := map[int]outcome{}
	for _, i := range which {
		merged, result := merge(base[i], ours[i], theirs[i])
		ours[i] = merged
		if result != clean {
			conflicts[i] = result
		}
	}
	return ours, conflicts
}

// A model is what a run and the work tree should hold.
type model struct {
	work     tree // the user's files
	sandbox  tree // the agent's
	agreed   tree // the last version of each file that passed from one side to the other
	baseline tree // what diff compares with

	running bool
	shown   *tree // what diff last showed of a run that is going on, until that is applied
	syncs   int   // how many there have been
	applies []applied

	baselineMoved bool // An undo has moved it since the last sync, and the latest checkpoint may be from before that.

	everApplied [len(paths)]bool
	checkpoints []checkpoint
	pullRequest *pullRequest
	inherited   tree // the lines that a fork got as its parent's work
	branched    tree // the last files that were put on a branch
}

// A pullRequest is the branch that the run made last.
type pullRequest struct {
	name  string
	syncs int // how many there had been
}

// A checkpoint is a run as it was at one time.
type checkpoint struct {
	number            int
	sandbox, baseline tree
}

// An applied is an apply that has not been undone.
type applied struct {
	work, agreed move
	syncs        int // how many there had been

	// If it was to a branch, only these are set. from is the commit that the branch was at, if it was there.
	branch, from string
}

// A move is a tree before and after an apply.
type move struct{ before, after tree }

// takeBack returns a tree without the move, and with its later edits.
func (m move) takeBack(from tree) (tree, map[int]outcome) {
	return mergeTrees(m.after, from, m.before, m.before.changedFrom(m.after))
}

// forceBack is takeBack in which a file that conflicts goes back whole.
func (m move) forceBack(from tree) tree {
	back, conflicts := m.takeBack(from)
	for i := range conflicts {
		back[i] = m.before[i]
	}
	return back
}

// offered returns the files that an apply takes from.
func (m *model) offered() tree {
	if m.shown != nil {
		return *m.shown
	}
	return m.sandbox
}
