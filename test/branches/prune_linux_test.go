package branches

import "testing"

func TestPruneRunsNoFilter(t *testing.T) {
	r := newRepo(t, `git config filter.x.clean 'tr a-z n-za-m'; git config filter.x.smudge 'touch ~/ran; tr a-z n-za-m'
		git config filter.x.required true; echo 'f filter=x' >.gitattributes`)
	r.run("echo abc >f")
	r.Agentspec("apply", "r").OK()
	r.Sh("git add f; git commit -qm work; git rm -q f")
	r.Agentspec("prune").OK().Says("kept run r")
	r.Sh("test ! -e ~/ran")
}

func TestPruneKnowsAnEncryptedFileOnTheRunsBranch(t *testing.T) {
	r := newRepo(t, gitCrypt)
	r.run(firstEdit)
	r.branch().OK()
	r.resume(secondEdit)
	r.branch().OK()
	r.Sh("git rev-parse pr >~/tip; git branch -f pr pr~")
	r.Agentspec("prune").OK().Says("kept run r")
	r.Sh("git branch -f pr $(cat ~/tip)")
	r.Agentspec("prune").OK().Says("dropped 1 run")
}

func TestPruneKnowsAnLFSPointer(t *testing.T) {
	r := newRepo(t, gitLFS)
	r.run(firstEdit)
	r.Agentspec("apply", "r").OK()
	r.Sh("cp f ~/work; echo other >f; git commit -qam other; git checkout -q HEAD~ f")
	r.Agentspec("prune").OK().Says("kept run r")
	r.Sh("cp ~/work f; git commit -qam work; git checkout -q HEAD~2 f")
	r.Agentspec("prune").OK().Says("dropped 1 run")
}
