package lives

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/test/testenv"
)

// A step does something, checks what it says, and brings the model up to date.
type step struct {
	name   string
	weight int
	take   func(*life)
}

var steps = []step{
	{"the agent edits", 8, (*life).agentEdits},
	{"the agent commits", 1, (*life).agentCommits},
	{"the user edits", 7, (*life).userEdits},
	{"the user commits", 1, (*life).userCommits},
	{"the user switches branches", 1, (*life).userSwitches},
	{"the user moves the repository", 1, (*life).move},
	{"stop or resume", 2, (*life).stopOrResume},
	{"diff", 2, (*life).diff},
	{"apply", 5, (*life).apply},
	{"undo", 3, (*life).undo},
	{"git removes what was applied", 2, (*life).applyAgain},
	{"branch", 3, (*life).branch},
	{"sync", 4, (*life).sync},
	{"note a checkpoint", 2, (*life).noteCheckpoint},
	{"fork", 2, (*life).fork},
	{"prune", 1, (*life).prune},
}

func (l *life) agentEdits() {
	script := ""
	for range 2 {
		i := l.random.IntN(len(paths))
		l.sandbox[i] = l.edited(l.sandbox[i], l.agent())
		script += l.writing(i, l.sandbox[i])
	}
	l.inSandbox(script)
}

func (l *life) agentCommits() {
	if !l.Runtime.Streamed { // That image has no git.
		l.inSandbox("git add -A; git commit -q --allow-empty -m " + l.word("commit") + "; ")
	}
}

func (l *life) userEdits() {
	i := l.random.IntN(len(paths))
	l.setWork(i, l.edited(l.work[i], "user"))
}

func (l *life) userCommits() {
	l.Sh(fmt.Sprintf("git add -A; git commit -q --allow-empty -m work; git tag commit%d", len(l.commits)))
	l.commits = append(l.commits, l.work)
}

// userSwitches starts a branch at an earlier commit, which may lack work that was applied.
func (l *life) userSwitches() {
	l.userCommits()
	n := l.random.IntN(len(l.commits))
	l.Sh(fmt.Sprintf("git switch -qc %s commit%d", l.word("topic"), n))
	l.work = l.commits[n]
	l.pullRequest = nil // A sync could now bring back old lines of the agent's, which that branch is rightly past.
}

func (l *life) move() {
	to := filepath.Join(l.Root, l.word("place"))
	testenv.Check(l.T, os.Rename(l.Dir, to))
	l.Dir = to
}

func (l *life) stopOrResume() {
	if l.running {
		l.stop()
		return
	}
	l.agentspec(append([]string{"run", "--trust", "-d", "--resume", l.run}, idle...)...).OK()
	l.running = true
}

func (l *life) stop() {
	l.agentspec("stop", l.run).OK()
	l.running = false
	l.shown = nil
}

func (l *life) diff() {
	l.checkDiff(l.baseline, l.sandbox, l.run)
	l.noteShown(l.sandbox)
}

func (l *life) checkDiff(from, to tree, args ...string) {
	got := strings.Fields(l.agentspec(append([]string{"diff", "--name-only"}, args...)...).OK().Stdout)
	want := slices.Sorted(slices.Values(names(to.changedFrom(from))))
	if !slices.Equal(got, want) {
		l.T.Fatalf("diff names %q, and should name %q", got, want)
	}
}

func (l *life) noteShown(files tree) {
	if l.running {
		l.shown = &files
	}
}

// sync brings the user's edits into the sandbox. If they conflict, it is refused, and then most often repeated with --3way.
func (l *life) sync() {
	if l.running {
		l.stop()
	}
	edits := l.work.changedFrom(l.agreed)
	merged, conflicts := mergeTrees(l.agreed, l.sandbox, l.work, edits)
	args := []string{"run", "--trust", "--resume", l.run, "--sync"}
	if len(conflicts) > 0 {
		wantNamed(l.agentspec(append(args, "--", "true")...).Exits(125).Says("--3way"), conflicts)
		if l.oneIn(4) {
			return
		}
		args = append(args, "--3way")
	}
	l.sandbox = merged
	l.agreed = l.work
	l.baseline = l.work
	l.syncs++
	l.baselineMoved = false
	if l.Runtime.Streamed || l.oneIn(2) { // A machine is slow to start, so it stays up.
		wantNamed(l.agentspec(slices.Concat(args, []string{"-d"}, idle)...).OK(), conflicts)
		l.running = true
		l.inSandbox("")
	} else {
		result := l.agentspec(append(args, thenShow("")...)...)
		wantNamed(result, conflicts)
		l.checkSandbox(result, l.sandbox)
	}
	l.agentResolves(conflicts)
}

// agentResolves takes the markers out of the sandbox's files. Until it has, apply must refuse them.
func (l *life) agentResolves(conflicts map[int]outcome) {
	script := ""
	for _, i := range inOrder(conflicts) {
		if conflicts[i] != markers {
			continue
		}
		l.agentspec("apply", l.run, "--", paths[i]).Exits(1).Says("conflict markers")
		l.sandbox[i] = l.resolved(l.sandbox[i], l.agent())
		script += l.writing(i, l.sandbox[i])
	}
	if script != "" {
		l.inSandbox(script)
		l.diff()
	}
}

// resolved returns a file with a new line in the place of each conflict.
func (l *life) resolved(f file, who string) file {
	for i, line := range f.lines {
		if strings.Contains(line, "\n") {
			f.lines[i] = l.word(who)
		}
	}
	return f
}

// prune must keep a run that is going on, or has changes that are neither applied nor on a branch.
func (l *life) prune() {
	if l.running || l.sandbox != l.agreed && l.sandbox != l.branched {
		l.agentspec("prune").OK()
		l.agentspec("ls").OK().Says(l.run)
	}
}
