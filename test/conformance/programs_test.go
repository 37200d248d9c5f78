package conformance

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/test/testenv"
)

// These promises run the host's own Python, Node, compilers and tools, which ask more of a kernel than busybox does.

// useHostPrograms gives the sandbox the host's system, Go at /go, and testdata/programs as its workspace.
func (s sandbox) useHostPrograms(programs ...string) {
	if !s.enforces(plan.HostRoot) {
		s.T.Skip(`the target has no image "host"`)
	}
	for _, program := range programs {
		// Only the system's directories show in the sandbox.
		_, inUsr := exec.LookPath("/usr/bin/" + program)
		_, inLocal := exec.LookPath("/usr/local/bin/" + program)
		if inUsr != nil && inLocal != nil {
			testenv.Missing(s.T, program)
		}
	}
	testenv.Check(s.T, os.CopyFS(s.Dir, os.DirFS("testdata/programs")))
	goRoot := fsutil.RealPath(strings.TrimSpace(s.Sh("go env GOROOT")))
	s.SpecWith("host", fmt.Sprintf(`mounts: "/go": source: %q`, goRoot))
}

// An exchange is keys to type, and what the terminal then shows.
type exchange struct{ keys, shown string }

func converse(t *testing.T, term testenv.Terminal, exchanges ...exchange) {
	t.Helper()
	for _, e := range exchanges {
		before := len(term.Out.String())
		term.Type(e.keys)
		if !testenv.Eventually(func() bool { return strings.Contains(term.Out.String()[before:], e.shown) }) {
			t.Fatalf("no %q after the keys %q; the terminal has shown %q", e.shown, e.keys, term.Out.String())
		}
	}
}

func execBesideRealPrograms(t *testing.T, s sandbox) {
	s.useHostPrograms("python3", "node", "gcc")
	s.start("-d", "--", "sh", "busy.sh").OK()
	t.Cleanup(func() { s.Agentspec("stop") })
	s.Agentspec("exec", "--", "sh", "-c", "cd; until [ -e python -a -e node -a -e compilers ]; do sleep 0.1; done").OK()
	s.Agentspec("exec", "--", "python3", "-c", "print(6 * 7)").OK().Prints("42\n")
	term := s.OnTerminal(s.Command("agentspec", "exec", "--", "node", "-p", `process.stdout.write(""); process.stdout.columns + "x"`))
	term.Await("111x")
	term.Wait().OK()
	s.Agentspec("exec", "--", "sh", "-c", "touch ~/end") // the run may end before this does
	s.Agentspec("wait").OK()
	s.Agentspec("log", "--output").OK().Says("all finished")
}

func emptyWritesReturn(_ *testing.T, s sandbox) {
	s.useHostPrograms("python3", "node", "gcc", "musl-gcc")
	term := s.OnTerminal(s.RunCommand(`set -e
		for compiler in gcc 'gcc -static' musl-gcc 'musl-gcc -static'; do
			$compiler -o /tmp/empty empty.c
			printf '%s: ' "$compiler"
			/tmp/empty
		done
		/go/bin/gofmt </dev/null
		python3 -c 'import os; os.write(1, b""); os.writev(2, [b""]); os.write(os.open("/dev/tty", os.O_WRONLY), b"")'
		node -e 'const out = process.stdout
			require("child_process").execSync("true")
			out.write("")
			out.cork(); out.write(""); out.write(""); out.uncork()'
		echo all returned`))
	term.Await("gcc: went on\r\ngcc -static: went on\r\nmusl-gcc: went on\r\nmusl-gcc -static: went on\r\n")
	term.Await("all returned")
	term.Wait().OK()
}

func programsUndisturbed(_ *testing.T, s sandbox) {
	s.useHostPrograms("python3", "gcc", "musl-gcc", "strace")
	s.Write("agent.cue", s.Read("agent.cue")+`prepare: run: ["ls -l /etc"]`) // whose layer must bring no file of the guest's
	s.Run("sh undisturbed.sh && python3 calls.py").OK().
		Prints("libraries: 0\nenv -i: -\nstatic: ran\nmusl: ran\nsanitizer: 1\nstrace: 1\n")
}

func debuggedProgramsWork(t *testing.T, s sandbox) {
	s.useHostPrograms("python3", "musl-gcc", "strace", "gdb")
	term := s.OnTerminal(s.RunCommand("sh debugged.sh"))
	term.Await("all debugged\r\n")
	term.Wait().OK()
	if shown := term.Out.String(); strings.Count(shown, "went on") != 2 {
		t.Errorf("the musl program did not print under both debuggers: %q", shown)
	}
}

func stopsAndContinues(_ *testing.T, s sandbox) {
	s.useHostPrograms("python3")
	s.Run("python3 stops.py").OK()
}

// shellSession is what a person does in a shell. Each reply is worked out, so that the echo of the keys does not pass for it.
var shellSession = []exchange{
	{`sh -c 'echo type$?; exec cat >~/typed'; echo cat $?:$(cat ~/typed)` + "\r", "type0"},
	{"linx", "linx"},
	{"\x7fe\r\x04", "cat 0:line"},
	{"sh -c 'echo waiting$?; read line'\r", "waiting0"}, // It starts no program, since gVisor's execve drops a stop signal.
	{"\x1a", "Stopped"},
	{"kill -KILL %1; wait; true; echo again$? >~/said; tail -f ~/said\r", "again0"}, // A shell loses a Ctrl-C that comes just before exec.
	{"\x03", "ready>"},
	{"echo interrupted $?\r", "interrupted 130"},
	{`python3 -c 'import termios as t; t.tcsetattr(0, t.TCSAFLUSH, t.tcgetattr(0))'; echo flushed $?` + "\r", "flushed 0"},
}

const shell = "PS1='ready>' exec bash --norc"

func interactivePrograms(t *testing.T, s sandbox) {
	s.useHostPrograms("python3", "node", "less", "make", "gcc")
	s.Write("Makefile", ".PHONY: all\nall: a.o b.o c.o d.o\n%.o:\n\t@gcc -c -o /tmp/$@ plain.c\n")
	term := s.OnTerminal(s.RunCommand(shell))
	term.Await("ready>")
	converse(t, term, shellSession...)
	converse(t, term,
		exchange{"python3 -q; echo python $?\r", ">>> "},
		exchange{"import time; print(6 * 7000); [time.sleep(.1) for _ in range(6000)]\r", "42000"},
		exchange{"\x03", "KeyboardInterrupt\r\n>>> "},
		exchange{"6 * 8000\r", "48000\r\n>>> "},
		exchange{"\x04", "python 0"},
		exchange{"NO_COLOR=1 node; echo node $?\r", "more information"},
		exchange{"6 * 9000\r", "54000"},
		exchange{"\x04", "node 0"},
		exchange{"seq 7000 7999 | less; echo less $?\r", "7031"},
		exchange{"G", "7999\r\n"},
		exchange{"q", "less 0"},
		exchange{"make -j4; echo make $? $(ls /tmp/?.o | wc -l)\r", "make 0 4"},
	)
	term.Type("exit 3\r")
	term.Wait().Exits(3)
}

func shellBesideTheCommand(t *testing.T, s sandbox) {
	s.useHostPrograms("python3")
	s.start("-d", "--", "sleep", "600").OK()
	t.Cleanup(func() { s.Agentspec("stop") })
	term := s.OnTerminal(s.Command("agentspec", "exec", "--", "sh", "-c", shell))
	term.Await("ready>")
	converse(t, term, shellSession...)
	term.Type("exit 3\r")
	term.Wait().Exits(3)
	s.Agentspec("exec", "--", "true").OK() // no key has reached the command
}

func promptsKeepToTheirTerminal(t *testing.T, s sandbox) {
	s.useHostPrograms("python3")
	prompt := `python3 -c 'import getpass; print("got", getpass.getpass().upper())'`
	own := s.OnTerminal(s.RunCommand(shell))
	own.Await("ready>")

	beside := s.OnTerminal(s.Command("agentspec", "exec", "--", "sh", "-c", prompt))
	beside.Await("Password:")
	converse(t, beside, exchange{"secret\r", "got SECRET"})
	beside.Wait().OK()
	if strings.Contains(beside.Out.String(), "secret") {
		t.Errorf("the password was echoed: %q", beside.Out.String())
	}
	s.Agentspec("exec", "--", "sh", "-c", "! (echo stray >/dev/tty)").OK() // it has no terminal

	// The command's children still have theirs.
	converse(t, own, exchange{"sh -c 'echo tty$? >/dev/tty' >/dev/null 2>&1\r", "tty0"})
	own.Type("exit\r")
	own.Wait().OK()
}
