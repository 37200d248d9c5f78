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
	if l.Sh("git branch --list "+name) == "" { // The user has committed all of it.
		l.pullRequest = nil
		result.Says("nothing")
		return
	}

	files := l.unpack(l.Sh("git archive " + name))
	for i, f := range offered {
		got := files[paths[i]]
		want := offered.onDisk()[paths[i]]
		if isNew && f != l.baseline[i] && got != want || !hasAgentsWork(got, l.baseline[i], f) {
			l.T.Fatalf("%s has %s as\n%s\nand the run has\n%s", name, paths[i], got, want)
		}
	}
}

// hasAgentsWork reports whether a file on disk has what the agent made of base, and the lines that the agent wrote before that.
func hasAgentsWork(onDisk string, base, f file) bool {
	if !f.exists {
		return !base.exists || onDisk == ""
	}
	if f.executable != base.executable && f.executable != strings.HasPrefix(onDisk, "exec ") {
		return false
	}
	for i, line := range f.lines {
		isAgents := line != base.lines[i] || strings.HasPrefix(line, "agent")
		if isAgents && !strings.Contains(onDisk, line+"\n") {
			return false
		}
	}
	return true
}
