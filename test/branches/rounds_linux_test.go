package branches

import (
	"strings"
	"testing"
)

// lines is a setup whose file f has the lines 1 to 9.
const lines = "seq 9 >f; echo a >g\n"

// has wants the branch's f to check out as these lines.
func (r repo) has(words string) {
	r.T.Helper()
	r.prints("git cat-file --filters pr:f", strings.ReplaceAll(words, " ", "\n")+"\n")
}

// firstRound returns a repository whose branch has one commit of the agent's.
func firstRound(t *testing.T, setup string) repo {
	t.Helper()
	r := newRepo(t, setup+lines)
	r.run("sed -i s/1/one/ f; git commit -qam one")
	r.branch().OK().Says("put 1 file from run r on branch pr, in 1 commit")
	return r
}

func TestEachRoundAddsWhatIsNew(t *testing.T) {
	r := firstRound(t, "")
	r.branch().OK().Says("nothing new from run r for branch pr")
	r.resume("sed -i s/2/two/ f; git commit -qam two; echo a >h; rm g")
	r.branch().OK().Says("added 3 files from run r to branch pr, in 2 commits")
	r.resume("git add -A; git commit -qm 'on the branch already'; git checkout -q HEAD~3 f g")
	r.branch().OK()
	r.hasLog("one: M f", "two: M f", rest+"D g A h", rest+"M f A g")
	r.prints("git diff --name-status main pr; git status --short", "A\th\n")
	r.Agentspec("ls").Says(" applied")
}

func TestARoundGoesOnTheUsersChangesToTheBranch(t *testing.T) {
	const (
		edit   = "git switch -q pr; sed -i s/9/nine/ f; echo mine >g; "
		commit = edit + "git commit -qam mine; git switch -q main"
	)
	for name, test := range map[string]struct{ setup, move string }{
		"a commit (long)": {move: commit},
		"an amend":        {move: edit + "git commit -q --amend -am amended; git switch -q main; git reflog expire --expire=now --all; git gc -q --prune=now"},
		"a rebase (long)": {move: "sed -i s/9/nine/ f; echo mine >g; git commit -qam mine; git rebase -q main pr; git switch -q main"},
		"git-crypt":       {setup: gitCrypt, move: commit},
		"git-lfs (long)":  {setup: gitLFS, move: commit},
	} {
		t.Run(name, func(t *testing.T) {
			r := firstRound(t, test.setup)
			r.Sh(test.move)
			tip := r.Sh("git rev-parse pr")
			r.resume("sed -i s/one/uno/ f; git commit -qam two; sed -i s/5/five/ f")
			r.branch().OK()
			r.has("uno 2 3 4 five 6 7 8 nine")
			r.prints("git rev-parse pr~2; git show pr:g", tip+"mine\n")
			if test.setup != "" {
				r.prints("git cat-file --batch-all-objects --batch | grep -ac ^five || true", "0\n")
			}
		})
	}
}

func TestAConflictWithTheBranchIsRefused(t *testing.T) {
	r := firstRound(t, "")
	r.Sh("git switch -q pr; sed -i s/5/mine/ f; git rm -q g; echo mine >h; git add h; git commit -qam mine; git switch -q main")
	r.resume("sed -i s/5/five/ f; echo b >>g; echo a >h; echo a >i")
	r.refused().Says("f: the run's change overlaps").Says("g: the run changed it, and it was deleted").Says("h: the branch has another")
	r.branch("--skip", "f", "--skip", "g", "--skip", "h").OK().Says("3 files left")

	// A commit that conflicts is no obstacle if a later one takes that back.
	r.resume("git commit -qam clash; sed -i 's/five/5/; s/9/nine/' f; echo a >g; rm h")
	r.branch().OK()
	r.has("one 2 3 4 mine 6 7 8 nine")
}

func TestARoundThatWasResetAwayComesAgain(t *testing.T) {
	r := firstRound(t, "")
	r.resume("sed -i s/2/two/ f; git commit -qam two; sed -i s/two/dos/ f; git commit -qam three")
	r.branch().OK()
	for _, reset := range []string{"git branch -f pr pr~1", "git branch -f pr main", "git branch -D pr"} {
		r.Sh(reset)
		r.branch().OK()
		r.hasLog("one: M f", "two: M f", "three: M f")
	}

	r.Sh("git commit -q --allow-empty -m later; git branch -f pr main")
	r.resume("echo a >h")
	r.branch().OK().Says("earlier changes to f were taken off the branch")
}

func TestOnlyTheRunsOwnBranchIsAddedTo(t *testing.T) {
	r := firstRound(t, "")
	r.Agentspec("apply", "r", "--branch", "main").Exits(1).Says("which run r did not make")
	r.Agentspec("apply", "r", "--branch", "pr/2").Exits(1).Says("beside the branch pr")
	r.start("echo a >h", "--name", "other")
	r.Agentspec("apply", "other", "--branch", "pr").Exits(1).Says("which run other did not make")
}

func TestARoundThatDidNotLandIsNotCounted(t *testing.T) {
	r := firstRound(t, "")
	r.resume("echo a >h")
	r.Sh("touch .git/refs/heads/pr.lock")
	r.branch().Exits(1).Says("nothing was committed")
	r.Sh("rm .git/refs/heads/pr.lock; git switch -q pr; echo b >>g; git commit -qam mine; git switch -q main")
	r.branch().OK()
	r.hasLog("one: M f", "mine: M g", rest+"A h")
}

func TestAMarkIsAllowedOnce(t *testing.T) {
	r := newRepo(t, lines)
	r.run("echo a >.envrc")
	r.branch("--allow", ".envrc").OK()
	r.resume("echo b >>g")
	r.branch().OK()
	r.resume("echo b >>.envrc")
	r.refused().Says("--allow .envrc")
}

func TestABranchHasTheWorkFromBeforeASync(t *testing.T) {
	for name, test := range map[string]struct {
		user string
		log  []string
	}{
		"applied":                 {"echo mine >>g", []string{"lib: M f A lib", "uses: M f"}},
		"applied, edited (long)":  {"sed -i s/9/nine/ f", []string{uncommitted + "M f", "lib: M f A lib", "uses: M f"}},
		"committed":               {"git add -A; git commit -qm mine; echo mine >>g", []string{"uses: M f"}},
		"partly committed (long)": {"echo mine >>g; git commit -qam mine", []string{"lib: A lib", "uses: M f"}},
		"taken back (long)":       {"rm lib", []string{"lib: M f", "uses: M f"}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRepo(t, lines)
			r.run("echo lib >lib; sed -i s/1/one/ f; git add -A; git commit -qm lib")
			r.Agentspec("apply", "r").OK()
			r.Sh(test.user)
			r.sync("sed -i s/5/five/ f; git commit -qam uses")
			r.branch().OK().Omits("diff does not show")
			r.hasLog(test.log...)
			r.prints("git show pr:f", strings.Replace(r.Read("f"), "5", "five", 1))
			r.branch().OK().Says("nothing new")
		})
	}
}

func TestUnappliedCommitsMoveOntoWhatASyncBrought(t *testing.T) {
	r := newRepo(t, lines)
	r.run("sed -i s/1/one/ f; git commit -qam one")
	r.Sh("sed -i s/9/nine/ f; git commit -qam mine")
	r.sync("true")
	r.branch().OK()
	r.hasLog("one: M f")
	r.has("one 2 3 4 5 6 7 8 nine")
}

func TestARoundAfterASync(t *testing.T) {
	const upstream = "sed -i s/9/nine/ f; echo mine >g; git commit -qam upstream; "
	for name, test := range map[string]struct{ user, agent, want string }{
		"main has moved (long)":        {upstream, "s/5/five/", "one 2 3 4 five 6 7 8 9"},
		"the branch is rebased (long)": {upstream + "git rebase -q main pr; git switch -q main", "s/nine/nueve/", "one 2 3 4 5 6 7 8 nueve"},
		"the agent takes back the user's commit": {
			"git switch -q pr; sed -i s/9/nine/ f; git commit -qam mine", "s/nine/9/", "one 2 3 4 5 6 7 8 9",
		},
		"the user has rewritten applied work": {
			"agentspec apply r; git checkout -q f; git switch -q pr; sed -i s/one/uno/ f; git commit -qam mine", "s/uno/eins/", "eins 2 3 4 5 6 7 8 9",
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := firstRound(t, "")
			r.Sh(test.user)
			r.sync("sed -i " + test.agent + " f")
			r.branch().OK().Says("added 1 file")
			r.has(test.want)
		})
	}
}

func TestABranchThatIsCheckedOutMovesWithItsFiles(t *testing.T) {
	r := firstRound(t, "echo ignored >.gitignore\n")
	r.Sh("git switch -q pr; echo mine >>g; echo mine >>f")
	r.resume("sed -i s/2/two/ f; echo a >h")
	r.refused().Says("which has uncommitted changes to f")
	r.Sh("git checkout -q f")
	r.branch().OK().Says("whose files move with it")
	r.prints("git status --short; sed -n 2p f; cat h", " M g\ntwo\na\n")

	// The round is in the work tree already.
	r.resume("sed -i s/3/three/ f; rm h; echo a >i")
	r.Sh("sed -i s/3/three/ f; rm h; echo a >i")
	r.branch().OK()
	r.prints("git status --short; git diff --no-renames --name-status pr~1 pr", " M g\nM\tf\nD\th\nA\ti\n")

	r.Sh("git checkout -q g; git switch -q main; git worktree add -q ../other pr; echo mine >../other/j; echo j >.git/info/exclude")
	r.resume("echo a >j")
	r.branch().Exits(1)
	r.prints("cat ../other/j; rm ../other/j", "mine\n")
	r.branch().OK()
	r.prints("cd ../other; git status --short; cat j", "a\n")

	r.Sh("cd ../other; GIT_SEQUENCE_EDITOR='sed -i 1s/pick/edit/' git rebase -qi main")
	r.resume("echo b >>j")
	r.refused().Says("branch pr is being rebased")
}

func TestARepositoryWithNoCommit(t *testing.T) {
	r := newRepo(t, lines)
	r.Sh("rm -rf .git; git init -q -b main")
	r.run("echo b >>g")
	r.branch().OK()
	r.resume("echo c >>g")
	r.branch().OK()
	r.prints("git rev-list --count pr; git show pr:g", "3\na\nb\nc\n")
}

func TestABranchKeepsTheAgentsRebase(t *testing.T) {
	r := newRepo(t, gitCrypt+"seq 9 >text")
	r.Spec(`workspace: branches: ["main"]`)
	r.Sh(`git commit -qam spec; git branch feature; sed -i s/9/nine/ text; echo a >up; echo hunter1 >f2; git add .; git commit -qm upstream
		git switch -q feature; echo hunter2 >>f; sed -i s/1/one/ text; git commit -qam mine
		echo hunter3 >>f; git commit -qam more; echo a >untracked`)
	r.run("echo a >h; git add h; git commit -qm one")
	r.branch().OK()
	r.resume("git rebase -q main; sed -i s/5/five/ text")
	r.refused().Says("the agent has rebased since branch pr was made")
	r.Sh("git branch -D pr")
	r.branch().OK()
	r.resume("echo b >>up")
	r.branch().OK()
	r.hasLog("mine: M f M text", "more: M f", "one: A h", rest+"M text", rest+"M up")
	r.prints("git merge-base main pr", r.Sh("git rev-parse main"))
	r.prints("git switch -q pr; cat f f2; echo $(cat text)", "hunter0\nhunter2\nhunter3\nhunter1\none 2 3 4 five 6 7 8 nine\n")
	r.prints("git cat-file --filters pr~4:f", "hunter0\nhunter2\n")
}
