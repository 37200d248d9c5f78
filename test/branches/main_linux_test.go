package branches

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// long ends the name of a case that runs only with LONG.
const long = "(long)"

// A repo is a user's repository on the branch main, whose runs are called r.
type repo struct{ *testenv.Project }

// newRepo commits what setup makes. CI runs each test as only one of its two users.
func newRepo(t *testing.T, setup string) repo {
	t.Helper()
	t.Parallel()
	if strings.HasSuffix(t.Name(), long) && !testenv.Long() {
		t.Skip("it is a variant of another test; make test LONG=1 runs it")
	}
	if strings.Contains(setup, "ssh-keygen") {
		if exec.Command("id", "-un").Run() != nil {
			t.Skip("ssh-keygen needs a user who has an account")
		}
	} else if !testenv.Dealt(len(t.Name()), 2) {
		t.Skip("it runs in the other user's half")
	}
	for _, program := range []string{"git-lfs", "git-crypt", "gpg", "ssh-keygen"} {
		if strings.Contains(setup, program) {
			testenv.Require(t, program)
		}
	}
	r := repo{testenv.NewProject(t, testenv.Named("runc"), "host")}
	r.Sh("git symbolic-ref HEAD refs/heads/main\n" + setup + "\ngit add -A; git commit -q --allow-empty -m first")
	return r
}

func (r repo) start(script string, flags ...string) {
	r.T.Helper()
	args := append([]string{"run", "--trust", "--target", "runc"}, flags...)
	r.Agentspec(append(args, "--", "sh", "-ec", script)...).OK()
}

func (r repo) run(script string)    { r.T.Helper(); r.start(script, "--name", "r") }
func (r repo) resume(script string) { r.T.Helper(); r.start(script, "--resume", "r") }
func (r repo) sync(script string)   { r.T.Helper(); r.start(script, "--resume", "r", "--sync") }

// branch applies the run to the branch pr.
func (r repo) branch(flags ...string) testenv.Result {
	r.T.Helper()
	return r.Agentspec(append([]string{"apply", "r", "--branch", "pr"}, flags...)...)
}

// refused wants an apply to fail, and to leave the repository's objects and refs as they were.
func (r repo) refused(flags ...string) testenv.Result {
	r.T.Helper()
	before := r.Sh(contents)
	result := r.branch(flags...).Exits(1)
	r.prints(contents, before)
	return result
}

const contents = "git for-each-ref; git cat-file --batch-all-objects --batch-check"

func (r repo) prints(script, want string) {
	r.T.Helper()
	r.Start(r.Command("sh", "-ec", script)).Wait().OK().Prints(want)
}

// hasLog wants these commits on pr and not on main, oldest first, each as its subject and its changes.
func (r repo) hasLog(commits ...string) {
	r.T.Helper()
	log := r.Sh("git log --reverse --no-renames --format='|%s:' --name-status main..pr")
	got := strings.Join(strings.Fields(log), " ")
	if want := "|" + strings.Join(commits, " |"); got != want {
		r.T.Fatalf("the branch has\n%s\nwant\n%s", got, want)
	}
}

// The subjects of the commits that are not the agent's.
const (
	rest        = "Changes of agentspec run r: "
	uncommitted = "Uncommitted changes at the start of the run: "
)
