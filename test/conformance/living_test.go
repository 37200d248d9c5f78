package conformance

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/agentspec/agentspec/runner"
	"github.com/agentspec/agentspec/test/testenv"
)

func (s sandbox) start(args ...string) testenv.Result {
	return s.Agentspec(append([]string{"run", "--trust", "--target", string(s.Runtime.Target)}, args...)...)
}

func setupAndPrepare(t *testing.T, s sandbox) {
	var fetches atomic.Int64
	port := testenv.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		fetches.Add(1)
		fmt.Fprintln(w, r.Header.Get("Authorization") == value)
	})
	s.Env = append(s.Env, "TOKEN="+value, "HANDED="+value+"x")
	s.Write(".gitignore", "deps\n")
	s.Write("go.sum", "1")
	s.Spec(fmt.Sprintf(`caches: ["~/cache"]
		setup: {%[1]s
			run: ["test $(id -u) = 0; test ! -e /workspace/go.sum; wget -qO /bin/fetched http://pkg.test:%[2]d/", "chown 42:42 /bin/fetched; rm /bin/vi; echo setup >~/from"]
		}
		prepare: {%[1]s
			secrets: {TOKEN: broker: hosts: ["pkg.test"], HANDED: {}}
			run: ["mkdir deps; test -s /run/secrets/HANDED; wget -qO- --header \"Authorization: $TOKEN\" http://pkg.test:%[2]d/ | tee deps/a ~/cache/a ~/a"]
		}`, pinned("pkg.test", port, ""), port))
	script := fmt.Sprintf(`cat /bin/fetched ~/from deps/a ~/cache/a ~/a; echo "$TOKEN"; ls /bin/vi /run/secrets/*; wget -qO- http://pkg.test:%d/`, port)
	const want = "false\nsetup\ntrue\ntrue\ntrue\n\n"
	s.Run(script).Prints(want).Says("setup 2/2: chown").Says("prepare 1/1").Says("denied GET pkg.test").Says("changed nothing")
	s.Run(script).Prints(want).Omits("setup 1").Says("its result is reused")
	if fetches.Load() != 2 {
		t.Errorf("there were %d fetches", fetches.Load())
	}
}

func resumed(_ *testing.T, s sandbox) {
	s.Write("both", "1\n2\n3\n4\n5\n")
	s.Write("gone", "x")
	s.Run(`echo talk >~/conversation`).OK().Says("changed nothing")
	s.start("--resume", "1", "--", "sh", "-c", `cat ~/conversation; echo a >a; git --version >/dev/null 2>&1; sed s/1/one/ both >~/b; cat ~/b >both; chmod +x both; echo agent >clash`).OK().Prints("talk\n")
	s.Agentspec("apply", "--", "a").OK()
	s.Sh("printf '1\\n2\\n3\\n4\\nfive\\n' >both; rm gone; echo mine | tee mine >clash")
	s.start("--resume", "1", "--sync", "--", "true").Exits(125).Says("both changed clash")
	s.start("--resume", "1", "--sync", "--3way", "--", "sh", "-c", `cat both mine; test -x both && test ! -e gone && echo b >b`).
		OK().Prints("one\n2\n3\n4\nfive\nmine\n").Says("conflict in clash")
	s.Agentspec("diff", "--name-only").OK().Prints("b\nboth\nclash\n")
	s.Agentspec("apply").Exits(1).Says("clash: it still has the conflict markers")
}

func detached(t *testing.T, s sandbox) {
	s.start("-d", "--name", "bg", "--", "sh", "-c", `echo one >a; echo printed; until [ -e ~/end ]; do sleep 0.1; done; exit 3`).OK().Prints("bg\n")
	t.Cleanup(func() { s.Agentspec("stop", "bg") })
	s.Agentspec("exec", "--", "sh", "-c", "until [ -s a ]; do sleep 0.1; done; cat a; echo apart >&2; exit 7").Exits(7).Prints("one\n").Says("apart")
	s.Agentspec("diff").OK().Says("+one")
	s.Agentspec("exec", "--", "sh", "-c", "echo two >b").OK()
	s.Agentspec("apply").OK().Says("applied 1 file").Says("still running") // what was shown
	s.Agentspec("apply").OK().Says("applied 1 file")
	s.Agentspec("exec", "--", "sh", "-c", "echo three >a; touch ~/end")
	s.Agentspec("wait").Exits(3).Says("changed 2 files")
	s.Agentspec("log", "--output").OK().Says("printed")
	s.Agentspec("apply").OK().Says("applied 1 file")
	if got := s.Sh("cat a b"); got != "three\ntwo\n" {
		t.Errorf("the files hold %q", got)
	}
}

func copiedMounts(t *testing.T, s sandbox) {
	s.Sh("mkdir ~/lib; cd ~/lib; git init -q; echo old >f; echo .env >.gitignore; echo key >.env")
	s.Spec(`mounts: "~/lib": {source: "~/lib", mode: "copy"}`)
	s.Run(`cat ~/lib/.env; echo new >~/lib/f; echo x >x`).OK().Prints("").Says("run 1.lib on").Says("in its copy of " + s.Home + "/lib")
	s.Sh("grep -q old ~/lib/f")
	s.Agentspec("diff", "1.lib").OK().Says("-old\n+new")
	s.Agentspec("apply", "1").OK().Says("unapplied changes: 1.lib")
	s.Agentspec("apply").OK()
	if got := s.Sh("cat ~/lib/f x; test ! -e ~/lib/x; test ! -e f"); got != "new\nx\n" {
		t.Errorf("the files hold %q", got)
	}
}

func cachesFollowApply(_ *testing.T, s sandbox) {
	s.Spec(`caches: ["~/cache"]`)
	s.Run(`mkdir ~/cache/d; echo good | tee ~/cache/d/a ~/cache/b >f; chmod 555 ~/cache/d`).OK()
	s.Agentspec("apply").OK().Says("caches are kept")
	s.Run(`cat ~/cache/d/a; echo poison >~/cache/b; touch g`).OK().Prints("good\n")
	s.Agentspec("discard").OK()
	s.Run(`cat ~/cache/b; rm -r ~/cache/d; mkdir ~/cache/d; touch g`).OK().Prints("good\n")
	s.Agentspec("apply").OK()
	s.Run(`cd ~/cache; find . -type f`).OK().Prints("./b\n")
}

func TestOnOverlays(t *testing.T) {
	registry := testenv.NewRegistry(t)
	for place, rt := range testenv.Direct() {
		image := imageFor(t, rt, registry)
		for i, promise := range []promise{verified, resumed, detached, copiedMounts, cachesFollowApply, mountInWorkspace, mountsKeepModes, killedRunner, setupAndPrepare, forked} {
			if !testenv.Dealt(i+place, 8) {
				continue
			}
			t.Run(rt.Name+"/"+nameOf(promise), func(t *testing.T) {
				t.Parallel()
				s := sandbox{testenv.NewProject(t, rt, image), registry}
				s.Env = append(s.Env, "AGENTSPEC_WORKSPACES=overlay")
				promise(t, s)
				s.Run("true").OK()
				s.Sh("ls -d " + s.State() + "/workspaces/*/runs/*/sandbox/workspace.layers")
			})
		}
	}
}

// TestOnSpares gives each target its files as it gets those of a large repository.
func TestOnSpares(t *testing.T) {
	registry := testenv.NewRegistry(t)
	for place, rt := range testenv.Runtimes() {
		image := imageFor(t, rt, registry)
		for i, promise := range []promise{verified, resumed, copiedMounts, mountInWorkspace, killedRunner, forked} {
			if !kept(promise, rt) || !testenv.Dealt(i+place, 24) || rt.Machine() && (i > 0 || !testenv.Long()) {
				continue
			}
			t.Run(rt.Name+"/"+nameOf(promise), func(t *testing.T) {
				t.Parallel()
				s := sandbox{testenv.NewProject(t, rt, image), registry}
				s.skipIfRefused()
				s.Env = append(s.Env, "AGENTSPEC_WORKSPACES=spare")
				promise(t, s)
				s.Run("true").OK()
				s.AwaitSpare()
			})
		}
	}
}

// kept reports whether a promise is among those that rt must keep.
func kept(p promise, rt testenv.Runtime) bool {
	return slices.ContainsFunc(promisesOf(rt), func(other promise) bool { return nameOf(other) == nameOf(p) })
}

func TestADirectoryOfALargeRepositoryCanBeRenamed(t *testing.T) {
	testenv.Require(t, "node")
	for _, runtime := range []string{"runc", "gvisor"} {
		t.Run(runtime, func(t *testing.T) {
			t.Parallel()
			s := sandbox{Project: testenv.NewProject(t, testenv.Named(runtime), "host")}
			s.Sh("mkdir many lib web; echo 1 >lib/a; echo 2 >web/b; cd many; seq 1100 | xargs touch; git add -A ..")
			s.Run("true").OK()
			s.AwaitSpare()
			s.Run(`git mv lib src && node -e 'require("fs").renameSync("web", "site")'`).OK()
			s.Agentspec("apply").OK()
			s.Sh("test -f src/a -a -f site/b -a ! -e lib -a ! -e web")
		})
	}
}

func TestAttach(t *testing.T) {
	t.Parallel()
	testenv.Require(t, "tmux")
	s := sandbox{Project: testenv.NewProject(t, testenv.Named("runc"), "host")}
	s.start("-d", "--", "sh", "-c", `printf 'stale\033[2J\033[5;10Hplaced\033[7;1H'; while read -r line; do echo "got $line at $(stty size)"; echo "$line" >f; done`).OK().Prints("1\n")
	t.Cleanup(func() { s.Agentspec("stop") })
	tmux := "tmux -S " + s.Root + "/tmux "
	shows := func(want string) {
		t.Helper()
		var screen string
		if !testenv.Eventually(func() bool { screen = s.Sh(tmux + "capture-pane -p"); return strings.Contains(screen, want) }) || strings.Contains(screen, "stale") {
			t.Fatalf("want %q on the screen:\n%s", want, screen)
		}
	}
	s.Sh("SHELL=/bin/sh " + tmux + "new -d -x 100 -y 30 'agentspec attach; read _; agentspec attach'")
	t.Cleanup(func() { s.Sh(tmux + "kill-server || true") })
	shows("\n\n\n\n         placed\n")
	s.Sh(tmux + "send-keys first Enter")
	shows("got first at 30 100")
	s.Sh(tmux + "send-keys C-]")
	shows("detached; run 1 goes on")
	s.Sh(tmux + "send-keys Enter")
	if !testenv.Eventually(func() bool { return !strings.Contains(s.Sh(tmux+"capture-pane -p"), "detached") }) {
		t.Fatal("the screen is not restored")
	}
	shows("placed\n\nfirst\ngot first")
	s.Sh(tmux + "kill-server")
	s.Agentspec("exec", "--", "cat", "f").OK().Prints("first\n")
	s.Agentspec("stop").OK().Says("A f")
}

func TestClosingTheTerminalKeepsTheWork(t *testing.T) {
	t.Parallel()
	s := testenv.NewProject(t, testenv.Named("runc"), "host")
	term := s.OnTerminal(s.RunCommand("echo work >f; echo talk >~/f; echo ready; sleep 600"))
	term.Await("ready")
	testenv.Check(t, term.Process.Process.Signal(syscall.SIGHUP))
	testenv.Check(t, term.Master.Close())
	testenv.Check(t, term.Slave.Close())
	term.Wait()
	s.Agentspec("run", "--resume", "1", "--", "sh", "-c", "cat f ~/f").OK().Prints("work\ntalk\n")
}

func TestOpenSSH(t *testing.T) {
	t.Parallel()
	testenv.Require(t, "ssh")
	if _, err := user.LookupId(strconv.Itoa(os.Getuid())); err != nil {
		t.Skip("ssh does not run for a user who has no account")
	}
	rt := testenv.Named("gvisor")
	s := sandbox{Project: testenv.NewProject(t, rt, imageFor(t, rt, testenv.NewRegistry(t)))}
	s.Write("index.html", "served\n")
	s.start("-d", "--", "httpd", "-f", "-p", "127.0.0.1:8080").OK()
	t.Cleanup(func() { s.Agentspec("stop") })
	got := s.Sh(`agentspec ssh-config >../config; cd ..; h=agentspec-repo-1; eval $(ssh-agent -a $PWD/agent.sock) >/dev/null; trap 'kill $SSH_AGENT_PID' EXIT
		ssh -F config -A $h 'pwd; echo "[$SSH_AUTH_SOCK]"; exit 4' || echo $?
		ssh -F config -tt $h 'test -t 0 && echo terminal' </dev/null | tr -d '\r'
		echo copied >up; scp -F config up $h:there; scp -F config $h:/workspace/there down; cat down
		printf 'GET / HTTP/1.0\r\n\r\n' | ssh -F config -W localhost:8080 $h | tail -1
		ssh -F config -W other.test:80 $h </dev/null || echo no way out
		ssh -F config -o ExitOnForwardFailure=yes -R 9000:localhost:9 $h true || echo no way back`)
	if want := "/workspace\n[]\n4\nterminal\ncopied\nserved\nno way out\nno way back\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestThreeRunsOfOneSpecGetThreePorts(t *testing.T) {
	t.Parallel()
	rt := testenv.Named("runc")
	s := sandbox{Project: testenv.NewProject(t, rt, imageFor(t, rt, testenv.NewRegistry(t)))}
	s.Spec("ports: [43117]")
	for _, n := range []string{"1", "2", "3"} {
		s.start("-d", "--", "sh", "-c", "echo "+n+" >index.html; exec httpd -f -p 127.0.0.1:43117").OK().Says("port 43117 is at 127.0.0.1:")
		t.Cleanup(func() { s.Agentspec("stop", n) })
	}
	var runs []runner.Info
	testenv.Check(t, json.Unmarshal([]byte(s.Agentspec("ls", "--json").Stdout), &runs))
	for _, run := range runs {
		s.Sh(fmt.Sprintf("ss -ltnH sport %d | grep -q ' 127.0.0.1:'", run.Ports[43117]))
		if !testenv.Eventually(func() bool {
			return s.Sh(fmt.Sprintf("curl -s 127.0.0.1:%d || true", run.Ports[43117])) == run.Name+"\n"
		}) {
			t.Errorf("run %s is not at %v", run.Name, run.Ports)
		}
	}
}

func TestChoosingFiles(t *testing.T) {
	t.Parallel()
	s := testenv.NewProject(t, testenv.Named("runc"), "host")
	s.Run("for f in .envrc a b c; do echo in-$f >$f; done").OK()
	term := s.OnTerminal(s.Command("agentspec", "apply", "-i"))
	for _, step := range [][2]string{{"(1/4) A .envrc  (needs", "n"}, {"(2/4)", "d"}, {"+in-a", "y"}, {"(3/4)", "n"}, {"(4/4)", "a"}} {
		term.Await(step[0])
		term.Type(step[1] + "\n")
	}
	term.Wait().OK()
	s.Sh("test -e a -a -e c -a ! -e b -a ! -e .envrc")
}

// The archive is served on loopback, and holds a package that gives a file to another user.
func TestAptInSetup(t *testing.T) {
	testenv.OnceOnly(t)
	t.Parallel()
	s := testenv.NewProject(t, testenv.Named("runc"), "host")
	image, port := s.AptImage()
	s.SpecWith(image, `setup: {run: ["apt-get update && apt-get install -y tool"], `+pinned("apt.test", port, "")+"}")
	s.Run("tool").OK().Prints("installed\n")
}
