package checkpoints

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/agentspec/agentspec/runner"
	"github.com/agentspec/agentspec/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// A project has a run named r, which goes on until the test ends.
type project struct{ *testenv.Project }

func newProject(t *testing.T, env ...string) project {
	p := testenv.NewProject(t, testenv.Named("runc"), "host")
	p.Env = append(p.Env, env...)
	return project{p}
}

func (p project) start() {
	p.Agentspec("run", "--trust", "--target", "runc", "-d", "--name", "r", "--", "sleep", "3600").OK()
	p.T.Cleanup(func() { p.Agentspec("stop", "r") })
}

func (p project) inside(script string) { p.Agentspec("exec", "r", "--", "sh", "-ec", script).OK() }

func (p project) checkpoints(run string) (all []runner.Checkpoint) {
	testenv.Check(p.T, json.Unmarshal([]byte(p.Agentspec("checkpoints", run, "--json").OK().Stdout), &all))
	return all
}

func (p project) await(count int) {
	if !testenv.Eventually(func() bool { return len(p.checkpoints("r")) >= count }) {
		p.T.Fatalf("the run did not keep checkpoint %d", count)
	}
}

// diskKiB measures all of the state but the sandbox's own files.
func (p project) diskKiB() int {
	size, err := strconv.Atoi(strings.Fields(p.Sh("du -sk --exclude=sandbox " + p.State()))[0])
	testenv.Check(p.T, err)
	return size
}

func TestWhatACheckpointAdds(t *testing.T) {
	if !testenv.Long() {
		t.Skip("it writes 50,000 files four times; set LONG=1")
	}
	for _, way := range []string{"copy", "overlay"} {
		for _, perDirectory := range []int{50, 50_000} {
			t.Run(fmt.Sprintf("%s/%d", way, perDirectory), func(t *testing.T) {
				p := newProject(t, "AGENTSPEC_WORKSPACES="+way)
				p.Patience = 10 * time.Minute
				name := func(i int) string { return fmt.Sprintf("d%d/file%d", i/perDirectory, i) }
				for i := range 50_000 {
					p.Write(name(i), strconv.Itoa(i))
				}
				p.start()
				var added []int
				for round := range 21 {
					var files []string
					for i := range 10 {
						files = append(files, name(i*5000+round*51))
					}
					before := p.diskKiB()
					p.inside("echo edit | tee -a " + strings.Join(files, " "))
					p.Agentspec("diff", "r").OK()
					added = append(added, p.diskKiB()-before)
				}
				t.Logf("KiB added by each: %v", added)
				for i, size := range added {
					// The first result needs a listing of its own of each directory that it changes.
					if size >= 1<<10 && (i > 0 || perDirectory == 50 || size >= 2<<10) {
						t.Errorf("checkpoint %d added %d KiB", i+1, size)
					}
				}
			})
		}
	}
}

func TestDroppedCheckpointsAreFreed(t *testing.T) {
	if !testenv.Long() {
		t.Skip("it takes 300 checkpoints; set LONG=1")
	}
	const made, sizeKiB = 300, 128
	p := newProject(t)
	p.start()
	before := p.diskKiB()
	for i := 1; i <= made; i++ {
		p.inside(fmt.Sprintf("head -c %dk /dev/urandom >noise; echo %d >number", sizeKiB, i))
		p.Agentspec("diff", "r", "--stat").OK()
		if i == 2 { // This checkpoint is the first to go, and undo needs its files.
			p.Agentspec("apply", "r").OK()
		}
	}
	all := p.checkpoints("r")
	if len(all) != 200 || all[0].Number != 1 || all[1].Number == 2 || all[100].Number != made-99 || all[199].Number != made {
		t.Fatalf("these are kept: %v", all)
	}
	if added := p.diskKiB() - before; added > 240*sizeKiB {
		t.Errorf("200 versions of %d KiB take %d KiB", sizeKiB, added)
	}
	for _, c := range all {
		p.Agentspec("diff", fmt.Sprint("r@", c.Number)).OK().Says(fmt.Sprintf("\n+%d\n", c.Number))
	}
	p.Agentspec("diff", "r@2").Exits(1).Says("was dropped")
	p.Agentspec("undo", "r").OK()
	p.Agentspec("apply", "r").OK()
	if got := p.Read("number"); got != "300\n" {
		t.Errorf("the file holds %q", got)
	}
}

func TestAnIdleRunWritesNothing(t *testing.T) {
	p := newProject(t, "AGENTSPEC_CHECKPOINT_INTERVAL=100ms")
	cmd := p.Command("agentspec", "run", "--debug", "--target", "runc", "--name", "r", "--", "sh", "-c", "echo work >f; echo ready; read -r _")
	stdin, err := cmd.StdinPipe()
	testenv.Check(t, err)
	run := p.Start(cmd)
	looksSinceAWrite := func() int {
		log := run.Errs.String()
		return strings.Count(log[strings.LastIndex(log, "fast-import")+1:], "look for a checkpoint")
	}
	run.Await("ready")
	if !testenv.Eventually(func() bool { return len(p.checkpoints("r")) > 0 && looksSinceAWrite() >= 4 }) {
		t.Errorf("it keeps writing:\n%s", run.Errs.String())
	}
	stdin.Close()
	run.Wait()
	if all := p.checkpoints("r"); all[len(all)-1].Added != 1 {
		t.Errorf("these are kept: %v", all)
	}
}

func TestEachEditIsKept(t *testing.T) {
	p := newProject(t, "AGENTSPEC_CHECKPOINT_INTERVAL=100ms", "TOKEN=a-value-of-some-length")
	p.Spec("secrets: TOKEN: env: true")
	p.Write("old", "x\n")
	p.Sh("echo /.new >.gitignore")
	p.start()
	for i, step := range []struct{ script, want string }{
		{"echo $TOKEN >.new; mv .new leak", "A leak | +1 -0  (needs --allow: it holds the value of the secret TOKEN)"},
		{"echo 1 >.new; mv .new f", "A leak | +1 -0  (needs --allow: it holds the value of the secret TOKEN)"},
		{"cp -p f .new; echo 2 1<>f; touch -r .new f", "A f "},
		{"rm old", "D old"},
		{"rm leak", "2 files"},
		{"git commit -qam gone", "2 files"},
	} {
		p.inside(step.script)
		p.await(i + 1)
		p.Agentspec("diff", fmt.Sprint("r@", i+1), "--stat").OK().Says(step.want)
	}
	p.Agentspec("diff", "r@2", "r@3").OK().Says("-1\n+2\n")
	if all := p.checkpoints("r"); all[5].Commits != 1 {
		t.Errorf("these are kept: %v", all)
	}
}

func TestAKilledRunner(t *testing.T) {
	const value = "a-value-of-some-length"
	p := newProject(t, "TOKEN="+value)
	const agent = `agent: {name: "acme", conversations: "~/chats/*", commands: interactive: ["sh"]}`
	for name, c := range map[string]struct{ spec, want string }{
		"plain":  {agent, "2\none\ntwo\n"},
		"secret": {agent + "\nsecrets: TOKEN: env: true", "2\none\n"}, // No one is left to mask the rest.
	} {
		p.Spec(c.spec)
		const work = "mkdir ~/chats; echo one >~/chats/talk; echo 1 >f; echo ready; sleep 3600"
		run := p.Start(p.Command("agentspec", "run", "--trust", "--target", "runc", "--name", name, "--", "sh", "-c", work))
		run.Await("ready")
		p.Agentspec("diff", name).OK()
		p.Agentspec("exec", name, "--", "sh", "-c", "echo two $TOKEN >>~/chats/talk; echo 2 >f").OK()
		testenv.Check(t, run.Process.Kill())
		run.Wait()
		if all := p.checkpoints(name); len(all) != 2 {
			t.Errorf("%s: these are kept: %v", name, all)
		}
		p.Agentspec("diff", name+"@1").OK().Says("+1")
		p.Agentspec("run", "--trust", "--fork", name, "--", "sh", "-c", "cat f ~/chats/talk").OK().Prints(c.want)
	}
}
