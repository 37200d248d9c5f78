package conformance

import (
	"testing"

	"github.com/creack/pty"

	"github.com/agentspec/agentspec/test/testenv"
)

func terminalSize(t *testing.T, s sandbox) {
	term := s.OnTerminal(s.RunCommand(`trap 'stty size; exit 3' WINCH; echo $TERM $(stty size) >/dev/tty; while :; do sleep 0.1; done`))
	term.Await("xterm-256color 33 111")
	testenv.Check(t, pty.Setsize(term.Master, &pty.Winsize{Cols: 100, Rows: 40}))
	term.Await("40 100")
	term.Wait().Exits(3)
}

func terminalKeys(_ *testing.T, s sandbox) {
	term := s.OnTerminal(s.RunCommand(`echo line; read -r l; echo "[$l]"
		kill -STOP $$; stty -icanon; echo key; dd bs=1 count=1 2>/dev/null | od -An -tx1; stty icanon
		echo suspend; read -r l; cd "${TMPDIR:-/tmp}"; echo "[$l]" >said; exec tail -f said`)) // A shell loses a Ctrl-C that comes just before exec.
	for _, step := range []struct{ await, keys string }{
		{"line", "abx\x7fc\r"},
		{"[abc]", ""},
		{"key", "\x1b"}, // a lone Esc waits for nothing
		{" 1b", ""},
		{"suspend", "\x1a"},
		{"^Z", "awake\r"},
		{"[awake]", "\x03"},
	} {
		term.Await(step.await)
		term.Type(step.keys)
	}
	term.Wait().Exits(130)
}

func terminalRestored(_ *testing.T, s sandbox) {
	// The command dies on the alternate screen, with the cursor hidden and a query unanswered.
	term := s.OnTerminal(s.Command("sh", "-c", `before=$(stty -g)
		agentspec run --trust --target `+string(s.Runtime.Target)+` -- sh -c 'stty raw; printf "\033[?1049h\033[?25l\033[6n"; kill -KILL $$'
		test "$before" = "$(stty -g)" && echo restored; read -r line; echo "the shell read [$line]"`))
	term.Await("\x1b[?25h\x1b[?1049l\x1b[5n")
	term.Type("\x1b[12;1R\x1b[0n")
	term.Await("restored")
	term.Type("typed\r")
	term.Await("the shell read [typed]")
	term.Wait().OK()
}

func terminalOnlyForBoth(t *testing.T, s sandbox) {
	var stdout testenv.Buffer
	cmd := s.RunCommand(`test -t 0 || test -t 1 || echo no terminal; echo to stderr >&2; read -r l; echo "$l"`)
	cmd.Stdout = &stdout
	term := s.OnTerminal(cmd)
	term.Await("to stderr\r\n") // in raw mode there would be no carriage return
	term.Type("typed\r")
	term.Wait().OK()
	if got := stdout.String(); got != "no terminal\ntyped\n" {
		t.Errorf("standard output is %q", got)
	}
}
