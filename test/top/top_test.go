package top

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// A screen is top in a terminal of 80 by 24 that has no colour.
type screen struct{ *testenv.Project }

func newProject(t *testing.T) screen {
	t.Parallel()
	testenv.OnceOnly(t)
	testenv.Require(t, "tmux")
	s := screen{testenv.NewProject(t, testenv.Named("runc"), "host")}
	t.Cleanup(func() {
		s.Sh(`for run in $(agentspec ls | awk '$2 ~ /running|working|waiting/ {print $1}'); do agentspec stop $run; done`)
	})
	return s
}

func (s screen) open() {
	s.tmux("new-session", "-d", "-x", "80", "-y", "24", "-c", "/", "NO_COLOR=1 agentspec top; echo ended with $?; sleep 100")
	s.T.Cleanup(func() { s.tmux("kill-server") })
}

func (s screen) tmux(args ...string) string {
	return s.Start(s.Command("tmux", append([]string{"-u", "-f", "/dev/null", "-S", s.Root + "/tmux"}, args...)...)).Wait().OK().Stdout
}

// shows waits for a pattern on the screen, which is returned with the sequences of any style that it has.
func (s screen) shows(pattern string) (shown string) {
	s.T.Helper()
	wanted := regexp.MustCompile("(?m)" + pattern)
	if !testenv.Eventually(func() bool {
		shown = s.tmux("capture-pane", "-p", "-e")
		return wanted.MatchString(shown)
	}) {
		s.T.Fatalf("no %q on the screen:\n%s", pattern, shown)
	}
	return shown
}

// press sends a key, and waits for what it is to bring.
func (s screen) press(key, pattern string) string {
	s.T.Helper()
	s.tmux("send-keys", key)
	return s.shows(pattern)
}

// confirm answers yes, and goes back from the command that this runs.
func (s screen) confirm(says string) {
	s.T.Helper()
	s.press("y", says+`(?s:.*)Press Enter to go back\.\s*\z`)
	s.press("Enter", "q quit")
}

func (s screen) detach(name, script string, flags ...string) {
	s.Agentspec(append(append([]string{"run", "-d", "--target", "runc", "--name", name}, flags...), "--", "sh", "-c", script+"\nexec sleep 600")...).OK()
}

func TestWatchingRuns(t *testing.T) {
	s := newProject(t)
	s.open()
	s.shows("No workspace has runs")
	s.detach("asks", `/.agentspec/guest report waiting "$(printf 'Which\033]2;TITLE\a one?')"
		printf 'plain \033[31mred\033]2;TITLE\a \033[2Jline\nold\rnew\n'
		printf '\033]2;TITLE\a\033[31mtext\n' >"$(printf 'na\033[31mme')"; curl -s http://denied.test/ >/dev/null`)
	s.shows(`^> repo +asks +waiting`)
	s.detach("busy", "/.agentspec/guest report working Testing")
	s.shows(`^> repo +asks +waiting \d+s +1 +1 +- +Which one\?\n  repo +busy +working \d+s +0 +- +- +Testing$`)

	shown := s.shows(`^\+\\x1b\]2;TITLE\\a\\x1b\[31mtext$`)
	s.Agentspec("exec", "asks", "--", "sh", "-c", "echo later >more").OK()
	shown += s.shows(`^added +\+1 -0  more$`)
	shown += s.press("Tab", `\[network\](?s:.*)deny +GET denied.test:80/`)
	shown += s.press("Tab", `^plain red line\nnew$`)
	if title := s.tmux("display-message", "-p", "#{pane_title}"); strings.Contains(shown, "\x1b") || strings.Contains(title, "TITLE") {
		t.Errorf("the sandbox has set the title %q, or there is a style on the screen:\n%q", title, shown)
	}
	s.press("j", `2 of 2: run busy(?s:.*)Nothing has been printed`)
	s.press("q", "ended with 0")
}

func TestNarrowWindows(t *testing.T) {
	s := newProject(t)
	s.detach("long", `printf '%0100d the end\n' 0 | tee file; /.agentspec/guest report waiting 'Which one?'`)
	s.open()
	s.shows(`^\+0{79}\n0{21} the end$`)
	s.press("a", `^0{21} the end$(?s:.*)Apply the changes`)
	s.press("Escape", "q quit")
	s.press("Left", `\[output\].*\n0{80}\n0{20} the end$`)
	s.tmux("resize-window", "-x", "44", "-y", "10")
	s.shows(`^> repo +long +waiting \d+s +Which one\?\n.*\n0{44}\n0{44}\n0{12} the end$(?s:.*)q quit$`)
	s.tmux("resize-window", "-x", "30", "-y", "10")
	s.shows("too small")
}

func TestListingFitsTheTerminal(t *testing.T) {
	s := newProject(t)
	s.Spec(`targets: ["runc"], agent: {name: "acme", commands: {interactive: ["true"], headless: ["true", "${prompt}"]}}`)
	s.Agentspec("run", "--trust", "--name", "b", "--count", "2", "--prompt", strings.Repeat("long ", 20)).OK()
	s.tmux("new-session", "-d", "-x", "80", "-y", "24", "agentspec ls; sleep 100")
	t.Cleanup(func() { s.tmux("kill-server") })
	s.shows(`^b-1 .* long .*\.\.\.\nb-2 `)
}

func TestActingOnRuns(t *testing.T) {
	s := newProject(t)
	port := testenv.Serve(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "the page") })
	s.Spec(fmt.Sprintf(`targets: ["runc"], command: ["sleep", "600"]
		egress: hosts: "docs.test": {address: "127.0.0.1", ports: [%d], requests: ["GET /open"]}`, port))
	s.Agentspec("trust").OK()
	s.detach("work", fmt.Sprintf("for page in no yes; do curl -sf http://docs.test:%d/$page >>notes || echo refused >>notes; done; echo hello", port), "--ask")
	s.open()

	s.shows(`^> repo +work +asks .* http://docs.test:\d+/no$`)
	s.press("r", `Allow http://docs.test:\d+/no to run work alone\?`)
	s.press("n", `asks .*/yes$`)
	s.press("r", `/yes to run work alone\?`)
	s.press("y", "the agent may now")
	s.shows(`^\+refused\n\+the page$`)

	s.press("Enter", "hello")
	s.press("C-]", "q quit")

	// What was shown with the question is what is written.
	s.press("a", `Apply the changes of run work to 1 file\?`)
	s.Agentspec("exec", "work", "--", "sh", "-c", "echo unseen >>notes; mkdir -p .github/workflows; touch .github/workflows/ci.yml").OK()
	s.shows(`^> repo +work +running +2 `)
	s.confirm("applied 1 file")
	if got := s.Read("notes"); got != "refused\nthe page\n" {
		t.Errorf("the work tree has %q", got)
	}
	s.press("a", `needs --allow: added(?s:.*)to 2 files\?`)
	s.confirm("--allow")
	s.Sh("test ! -e .github")

	s.press("x", "for good")
	s.confirm("error: run work is")
	s.press("f", "Start a new run")
	s.confirm("agentspec attach 2")
	s.press("s", "Stop run work")
	s.confirm("run work on runc changed")
	s.press("x", "for good")
	s.press("Escape", "q quit")
	s.press("x", "for good")
	s.confirm("discarded run work")
	s.shows(`^> repo +2 +running`)
	s.Agentspec("exec", "2", "--", "tail", "-1", "notes").OK().Prints("unseen\n")
}

func TestTwoHundredRuns(t *testing.T) {
	testenv.LongOnly(t)
	s := newProject(t)
	s.Agentspec("run", "--target", "runc", "--name", "many", "--count", "200", "--", "touch", "new").OK()
	s.detach("asks", "/.agentspec/guest report waiting Ready")
	s.open()
	s.shows(`^> repo +asks (?s:.*)1 of 201`)
	s.press("G", `^> repo +many-\d+ +unapplied(?s:.*)201 of 201(?s:.*)^added .* new$`)
}
