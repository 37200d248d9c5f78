package lives

import "slices"

// apply brings all of the agent's changes, or one. If they conflict, it is refused, and then most often repeated with --3way.
func (l *life) apply() {
	offered := l.offered()
	chosen := offered.changedFrom(l.agreed)
	var only []string
	if len(chosen) > 1 && l.oneIn(2) {
		chosen = []int{oneOf(l, chosen)}
		only = []string{"--", paths[chosen[0]]}
	}
	merged, conflicts := mergeTrees(l.agreed, l.work, offered, chosen)
	result := l.agentspec(append([]string{"apply", l.run}, only...)...)
	if len(conflicts) == 0 {
		result.OK()
		l.noteApplied(merged, offered, chosen)
		return
	}
	wantNamed(result.Exits(1), conflicts)
	l.noteShown(offered)
	l.checkWork()
	if l.oneIn(4) {
		return
	}

	wantNamed(l.agentspec(append([]string{"apply", l.run, "--3way"}, only...)...).Exits(1), conflicts)
	// A file that the user changed and the agent deleted stays, and so does the change.
	chosen = slices.DeleteFunc(chosen, func(i int) bool { return conflicts[i] == deleted && !offered[i].exists })
	l.noteApplied(merged, offered, chosen)
	l.checkWork()
	if len(chosen) > 0 && l.oneIn(3) {
		l.undo()
		return
	}
	for _, i := range inOrder(conflicts) {
		l.setWork(i, l.resolved(l.work[i], "user"))
	}
}

// noteApplied brings the model up to date with an apply of the chosen files.
func (l *life) noteApplied(merged, offered tree, chosen []int) {
	l.shown = nil
	if len(chosen) == 0 {
		return
	}
	agreed := l.agreed
	for _, i := range chosen {
		agreed[i] = offered[i]
		l.everApplied[i] = true
	}
	l.applies = append(l.applies, applied{work: move{l.work, merged}, agreed: move{l.agreed, agreed}, syncs: l.syncs})
	l.work = merged
	l.agreed = agreed
}

func (l *life) undo() {
	result := l.agentspec("undo", l.run)
	if len(l.applies) == 0 {
		result.Exits(1).Says("no apply to undo")
		return
	}
	last := l.applies[len(l.applies)-1]
	if last.branch != "" {
		result.OK()
		l.undoRound(last)
		return
	}
	work, conflicts := last.work.takeBack(l.work)
	if len(conflicts) > 0 {
		wantNamed(result.Exits(1), conflicts)
		return
	}
	result.OK()
	l.applies = l.applies[:len(l.applies)-1]
	l.work = work
	l.agreed = last.agreed.forceBack(l.agreed)
	if l.syncs > last.syncs {
		l.baseline = last.agreed.forceBack(l.baseline)
		l.baselineMoved = true
	}
}

// applyAgain has git remove what one apply has just written. apply --again must bring that back.
func (l *life) applyAgain() {
	offered := l.offered()
	chosen := slices.DeleteFunc(offered.changedFrom(l.agreed), func(i int) bool {
		merged, result := merge(l.agreed[i], l.work[i], offered[i])
		mayLackEarlierWork := l.everApplied[i] && l.work[i] != l.agreed[i] // --again would bring that too.
		return result != clean || merged == l.work[i] || mayLackEarlierWork
	})
	if len(chosen) == 0 {
		return
	}
	only := append([]string{"--"}, names(chosen)...)
	merged, _ := mergeTrees(l.agreed, l.work, offered, chosen)
	l.userCommits()
	l.agentspec(append([]string{"apply", l.run}, only...)...).OK()
	l.noteApplied(merged, offered, chosen)
	lost := l.applies[len(l.applies)-1]
	l.Sh("git checkout -q .; git clean -qfd")
	l.work = lost.work.before
	l.checkWork()
	if l.running && l.sandbox != offered { // The next apply would bring newer changes as well.
		l.applies = l.applies[:len(l.applies)-1]
		l.agentspec("undo", l.run).OK()
		l.agreed = lost.agreed.before
		return
	}

	said := l.agentspec(append([]string{"apply", l.run}, only...)...).OK().Says("--again")
	said.Says(slices.Min(names(chosen)))
	l.checkWork()
	l.agentspec(append([]string{"apply", l.run, "--again"}, only...)...).OK()
	l.applies = append(l.applies, lost)
	l.work = merged
}
