package branches

import (
	"regexp"
	"testing"
)

func TestTheMessageComesFromThePrompt(t *testing.T) {
	r := newRepo(t, "")
	r.Spec(`agent: {name: "acme", commands: {interactive: ["sh"], headless: ["sh", "-c", "echo a >>f", "${prompt}"]}}`)
	r.Agentspec("run", "--trust", "--target", "runc", "--name", "r", "--prompt", "Add a line\nIt is needed.").OK()
	r.branch().OK()
	r.prints("git log -1 --format=%B pr", "Add a line\n\nIt is needed.\n\n")
}

func TestCommitsAreSignedIfTheUsersAre(t *testing.T) {
	for name, setup := range map[string]string{
		"gpg": "gpg -q --batch --passphrase '' --quick-generate-key test@example.test ed25519; git config user.signingKey test@example.test",
		"ssh": `ssh-keygen -q -t ed25519 -N '' -f ~/key; echo "test@example.test $(cat ~/key.pub)" >~/signers
			git config gpg.format ssh; git config user.signingKey ~/key; git config gpg.ssh.allowedSignersFile ~/signers`,
	} {
		t.Run(name, func(t *testing.T) {
			r := newRepo(t, lines+setup)
			if name == "gpg" {
				defer r.Sh("gpgconf --kill gpg-agent")
			}
			r.run("echo b >>g")
			r.branch().OK()
			r.Sh("git config commit.gpgSign true")
			r.resume("echo c >>g; git commit -qam one; echo d >>g")
			r.branch().OK()
			r.prints("git log --format='%G? %an %cn' main..pr", "G Test Test\nG Test Test\nN Test Test\n")

			r.Sh("git config user.signingKey /nonexistent")
			r.resume("echo e >>g")
			r.refused().Says("cannot sign")
		})
	}
}

func TestThePushCommandWorks(t *testing.T) {
	r := newRepo(t, lines)
	r.run("echo b >>g")
	r.branch().OK().Omits("git push")
	next := regexp.MustCompile(`next: (git push .*)`)
	for _, test := range []struct{ setup, branch, remote string }{
		{"git remote add only ../only", "a'b;$(c)", "only"},
		{"git remote add origin ../origin", "+plus", "origin"},
		{"git remote add up ../up; git config branch.main.remote up; git tag same", "same", "up"},
		{"git remote add fork ../fork; git config remote.pushDefault fork", "tag", "fork"},
		{"git remote add own ../own; git config branch.pr.pushRemote own", "pr", "own"},
	} {
		r.Sh("git init -q --bare ../" + test.remote + "; " + test.setup)
		result := r.Agentspec("apply", "r", "--branch", test.branch).OK().Says("next: git push")
		r.Sh(next.FindStringSubmatch(result.Stderr)[1])
		r.prints("git -C ../"+test.remote+" for-each-ref --format='%(refname)'", "refs/heads/"+test.branch+"\n")
	}
}
