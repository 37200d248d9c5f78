package services

import (
	"fmt"
	"testing"

	"github.com/agentspec/agentspec/test/testenv"
)

// process returns the lines of a spec for a process that runs a shell script.
func process(name, script, fields string) string {
	return fmt.Sprintf("start: %q: {\ncommand: [\"sh\", \"-c\", %q]\n%s\n}\n", name, script, fields)
}

func TestAProcessIsReadyForEachStartOfARun(t *testing.T) {
	onEachIfLong(t, func(_ *testing.T, p project) {
		p.Env = append(p.Env, "KEY=a-very-secret-value")
		p.spec(`secrets: KEY: {}`, `prepare: run: ["echo prepared >/etc/page"]`,
			p.service("db", web("data", 81), "ports: [81], localhost: true"),
			process("web", `cat /run/secrets/KEY; echo; sleep 0.7; `+web("$(cat /etc/page; wget -Y off -qO- localhost:81)", 80),
				`ready: ["wget", "-Y", "off", "-qO-", "127.0.0.1"], readyWithin: "15s"`))
		const script = "wget -Y off -qO- 127.0.0.1; echo x >>work"
		p.Run(script).OK().Prints("prepared data\n").Omits("process web")
		p.resume(script).OK().Prints("prepared data\n")
		p.Agentspec("log", "1", "--start", "web").OK().Says("*****").Omits("a-very-secret-value")
		p.Agentspec("log", "1", "--start", "other").Exits(1).Says("name web")
		p.run("--fork", "1", "--", "sh", "-c", script).OK().Prints("prepared data\n")
	})
}

func TestAProcessMayLeaveADaemon(t *testing.T) {
	p := onRunc(t)
	p.spec(process("daemon", "(sleep 0.6; echo late; touch /tmp/up; sleep 600) &", `ready: ["test", "-e", "/tmp/up"]`))
	p.Run("touch work").OK().Omits("process daemon")
	p.Agentspec("log", "1", "--start", "daemon").OK().Prints("late\n")
}

func TestAProcessThatIsNotReadyStopsTheRun(t *testing.T) {
	p := onRunc(t)
	for spec, want := range map[string][2]string{
		process("a", "echo why; exit 3", `ready: ["false"]`):                       {"process a exited with status 3", "why"},
		process("a", "echo why; sleep 600", `ready: ["false"], readyWithin: "1s"`): {"process a was not ready within 1s", "why"},
		process("a", "sleep 600", `ready: ["absent"]`):                             {"process a cannot be checked", "absent"},
		`start: a: {command: ["absent"], ready: ["false"]}`:                        {"process a did not start", "absent"},
		`start: "../a": command: ["true"]`:                                         {"cannot name a process", "../a"},
		`start: a: command: []`:                                                    {"command names no program", "for example"},
	} {
		p.spec(spec)
		p.Run("echo begun").Exits(125).Prints("").Says(want[0]).Says(want[1])
	}
}

func TestAProcessThatDiesIsReported(t *testing.T) {
	p := onRunc(t)
	p.spec(process("web", "until test -e /tmp/die; do sleep 0.05; done; exit 4", `ready: ["true"]`))
	p.Run("touch /tmp/die work; sleep 1").OK().Says("process web exited with status 4 before the command ended")
	p.Agentspec("ls", "--json").OK().Says(`"failed"`)
}

func TestProcessesAreAskedToEnd(t *testing.T) {
	onEachIfLong(t, func(_ *testing.T, p project) {
		const tidy = `trap 'sleep 0.2; echo tidied | tee %[1]s; exit 1' TERM; touch /tmp/%[1]s; sleep 600 & wait`
		ready := func(name string) string { return fmt.Sprintf(`ready: ["test", "-e", "/tmp/%s"]`, name) }
		both := process("web", fmt.Sprintf(tidy, "web"), ready("web")) + process("daemon", "("+fmt.Sprintf(tidy, "daemon")+") &", ready("daemon"))
		p.spec(both, process("deaf", `trap '' TERM; touch /tmp/deaf; sleep 600`, ready("deaf")))
		p.Run("true").OK().Says("A daemon").Says("A web").Omits("process ")
		p.Agentspec("log", "1", "--start", "web").OK().Prints("tidied\n")
		p.Agentspec("__complete", "log", "1", "--start", "").Prints("daemon\ndeaf\nweb\n")

		// This command ends only after the processes, as one that ignores the signal would.
		p.spec(both)
		run := p.Start(p.RunCommand(`trap '' TERM; echo begun; until test -e web -a -e daemon; do sleep 0.05; done; exit 7`))
		run.Await("begun")
		p.Agentspec("stop", "2").OK()
		run.Wait().Exits(7).Says("A daemon").Says("A web").Omits("process ")
		p.Agentspec("__complete", "log", "2", "--start", "").Prints("daemon\nweb\n")
	})
}

func TestAProcessRunsWhereTheGuestIsHosted(t *testing.T) {
	t.Parallel()
	testenv.OnceOnly(t)
	p := testenv.NewProject(t, testenv.Named("seatbelt"), "host")
	p.Spec(process("web", "echo up; touch made; exec sleep 60", `ready: ["test", "-e", "made"]`))
	p.Run("ls made").OK().Prints("made\n").Omits("process web")
	p.Agentspec("log", "1", "--start", "web").OK().Prints("up\n")
}

func TestShellEnvReadsTheStartUpFiles(t *testing.T) {
	p := onRunc(t)
	const profile = `setup: run: ["mkdir -p $HOME; echo 'echo noise; export TOOL=found PATH=/opt/tool' >$HOME/.profile"]`
	p.spec(profile, `prepare: {run: ["echo $TOOL ${PATH%%:*} | cat >/tmp/prepare"], shellEnv: "login"}`,
		process("with", "echo $TOOL >/tmp/with", `shellEnv: "loginInteractive", ready: ["test", "-s", "/tmp/with"]`),
		process("without", "echo ${TOOL:-unset} >/tmp/without", `ready: ["test", "-s", "/tmp/without"]`))
	p.Run("cd /tmp; cat prepare with without").OK().Prints("found /opt/tool\nfound\nunset\n").Says("prepare 1/1: echo $TOOL")
}
