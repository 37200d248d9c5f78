package lives

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/test/testenv"
)

// noteCheckpoint has the run's changes recorded, and notes what the latest checkpoint must then hold.
func (l *life) noteCheckpoint() {
	l.diff()
	if l.baselineMoved && !l.running {
		return
	}
	var listed []struct{ Number int }
	testenv.Check(l.T, json.Unmarshal([]byte(l.agentspec("checkpoints", l.run, "--json").OK().Stdout), &listed))
	if len(listed) == 0 {
		if l.sandbox != l.baseline {
			l.T.Fatal("the run has changes, and no checkpoint")
		}
		return
	}
	latest := checkpoint{number: listed[len(listed)-1].Number, sandbox: l.sandbox, baseline: l.baseline}
	if slices.ContainsFunc(l.checkpoints, func(c checkpoint) bool { return c.number == latest.number }) {
		latest = l.checkpoints[len(l.checkpoints)-1]
		l.compare("the latest checkpoint", latest.sandbox.onDisk(), l.sandbox)
		return
	}
	l.checkpoints = append(l.checkpoints, latest)
	earlier := oneOf(l, l.checkpoints)
	l.checkDiff(earlier.sandbox, latest.sandbox, l.nameOf(earlier), l.nameOf(latest))
}

func (l *life) nameOf(c checkpoint) string { return fmt.Sprintf("%s@%d", l.run, c.number) }

// fork starts a run from a checkpoint, which must leave its parent alone. The life then goes on with one of the two.
func (l *life) fork() {
	if len(l.checkpoints) == 0 {
		l.noteCheckpoint()
		return
	}
	from := oneOf(l, l.checkpoints)
	name := l.word("fork")
	files := from.sandbox
	i := l.random.IntN(len(paths))
	files[i] = l.edited(files[i], name+"-agent")
	args := []string{"run", "--trust", "--fork", l.nameOf(from), "--name", name}
	l.checkSandbox(l.agentspec(append(args, thenShow(l.writing(i, files[i]))...)...), files)
	if l.running {
		l.inSandbox("")
	}
	if l.oneIn(2) {
		l.agentspec("discard", name).OK()
		return
	}
	if l.running {
		l.stop()
	}
	l.agentspec("discard", l.run).OK()
	l.run = name
	l.model = model{work: l.work, sandbox: files, agreed: from.baseline, baseline: from.baseline, everApplied: l.everApplied}
	for i, f := range files {
		for n, line := range f.lines {
			if line != from.baseline[i].lines[n] && strings.Contains(line, "agent") {
				l.inherited[i].lines[n] = line
			}
		}
	}
	l.diff()
}
