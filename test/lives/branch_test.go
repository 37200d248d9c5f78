package lives

import "strings"

// branch makes a branch, or adds a round to the last one. Either way the branch must then have all of the agent's work.
func (l *life) branch() {
	offered := l.offered()
	if len(offered.changedFrom(l.baseline)) == 0 {
		return
	}
	isNew := l.pullRequest == nil || l.oneIn(4)
	if isNew {
		l.pullRequest = &pullRequest{name: l.word("branch"), syncs: l.syncs}
	}
	name := l.pullRequest.name
	from := l.tip(name)
	result := l.agentspec("apply", l.run, "--branch", name)
	if synced := l.syncs > l.pullRequest.syncs; synced && result.Status != 0 {
		result.Exits(1).Says("branch") // The agent has built on edits of the user's that the branch lacks.
		l.noteShown(offered)
		l.pullRequest = nil
		return
	}
	result.OK()
	l.shown = nil
	l.branched = offered
	tip := l.tip(name)
	if tip != from {
		l.applies = append(l.applies, applied{branch: name, from: from})
	}
	if tip == "" { // The user has committed all of it.
		l.pullRequest = nil
		result.Says("nothing")
		return
	}

	files := l.unpack(l.Sh("git archive " + name))
	for i, f := range offered {
		got := files[paths[i]]
		want := offered.onDisk()[paths[i]]
		if isNew && f != l.baseline[i] && got != want || !l.hasAgentsWork(got, i, f) {
			l.T.Fatalf("%s has %s as\n%s\nand the run has\n%s", name, paths[i], got, want)
		}
	}
}

// hasAgentsWork reports whether a file on disk has what the agent made of file i, with the lines that it wrote before a sync.
func (l *life) hasAgentsWork(onDisk string, i int, f file) bool {
	base := l.baseline[i]
	if !f.exists {
		return !base.exists || onDisk == ""
	}
	if f.executable != base.executable && f.executable != strings.HasPrefix(onDisk, "exec ") {
		return false
	}
	for n, line := range f.lines {
		isAgents := line != base.lines[n] || strings.HasPrefix(line, l.agent()) || line == l.inherited[i].lines[n]
		if isAgents && !strings.Contains(onDisk, line+"\n") {
			return false
		}
	}
	return true
}

// tip returns the commit of a branch, or "" if there is no such branch.
func (l *life) tip(branch string) string {
	return l.Sh("git for-each-ref --format='%(objectname)' refs/heads/" + branch)
}

// undoRound checks that a branch is back where it was before the last apply.
func (l *life) undoRound(last applied) {
	if tip := l.tip(last.branch); tip != last.from {
		l.T.Fatalf("%s is at %q, and should be at %q", last.branch, tip, last.from)
	}
	l.applies = l.applies[:len(l.applies)-1]
	if last.from == "" {
		l.pullRequest = nil
	}
}
