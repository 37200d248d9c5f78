package top

import (
	"fmt"
	"io"

	tea "charm.land/bubbletea/v2"

	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/runner"
	"github.com/agentspec/agentspec/runner/audit"
)

// A question holds all that its answer acts on, since the list may change while the user reads it.
type question struct {
	about   row
	text    string
	page    *page // if set, the pane shows this
	yes, no tea.Cmd
}

func (m *model) ask(q *question) {
	if m.question == nil && q.about.id() == m.chosen {
		m.question = q
		m.status = ""
		m.scrolled = 0
	}
}

func (m *model) press(key string) tea.Cmd {
	m.status = ""
	switch key {
	case "ctrl+c":
		return tea.Quit
	case "pgdown", "space":
		m.scroll(m.paneHeight())
		return nil
	case "pgup", "b":
		m.scroll(-m.paneHeight())
		return nil
	}
	if m.question != nil {
		return m.answer(key)
	}
	switch key {
	case "q":
		return tea.Quit
	case "up", "k":
		m.choose(m.cursor() - 1)
	case "down", "j":
		m.choose(m.cursor() + 1)
	case "home", "g":
		m.choose(0)
	case "end", "G":
		m.choose(len(m.rows))
	case "tab", "right":
		m.tab = (m.tab + 1) % tab(len(tabNames))
	case "shift+tab", "left":
		m.tab = (m.tab + tab(len(tabNames)) - 1) % tab(len(tabNames))
	default:
		if i := m.cursor(); i >= 0 {
			return m.act(key, m.rows[i])
		}
	}
	return nil
}

// answer takes any key but y and n for neither.
func (m *model) answer(key string) tea.Cmd {
	q := m.question
	m.question = nil
	m.scrolled = 0
	switch key {
	case "y":
		return q.yes
	case "n":
		return q.no
	}
	return nil
}

func (m *model) act(key string, r row) tea.Cmd {
	switch key {
	case "enter":
		return m.command(r, "attach")
	case "r":
		return orStatus(func() (*question, error) { return m.askAboutDenial(r) })
	case "a":
		m.status = "Reading the changes..."
		return orStatus(func() (*question, error) { return m.askToApply(r) })
	case "i":
		return m.command(r, "apply", "-i")
	case "f":
		m.ask(&question{about: r, text: fmt.Sprintf("Start a new run from run %s?", r.Name), yes: m.fork(r)})
	case "s":
		m.ask(&question{about: r, text: fmt.Sprintf("Stop run %s? Its changes are kept.", r.Name), yes: m.command(r, "stop")})
	case "x":
		m.ask(&question{about: r, text: fmt.Sprintf("Discard run %s and its changes, for good?", r.Name), yes: m.command(r, "discard")})
	}
	return nil
}

func orStatus(prepare func() (*question, error)) tea.Cmd {
	return func() tea.Msg {
		q, err := prepare()
		if err != nil {
			return status(err.Error())
		}
		return q
	}
}

// askToApply shows the diff of the present. That is what an apply then writes, whatever the agent does meanwhile.
func (m *model) askToApply(r row) (*question, error) {
	diff, err := r.workspace.Runs().Diff(m.ctx, runner.Point{}, runner.Point{Run: r.Name})
	if err != nil {
		return nil, err
	}
	if len(diff.Changes) == 0 {
		return nil, fmt.Errorf("run %s has changed nothing", r.Name)
	}
	lines, err := diffLines(m.ctx, diff)
	what := fmt.Sprintf("Apply the changes of run %s to %s?", r.Name, text.Count(len(diff.Changes), "file"))
	return &question{about: r, text: what, page: &page{lines: lines}, yes: m.command(r, "apply")}, err
}

// askAboutDenial asks about the oldest request that is held, or else about the latest that is still denied.
func (m *model) askAboutDenial(r row) (*question, error) {
	run, err := r.open()
	if err != nil {
		return nil, err
	}
	q := &question{about: r}
	var grant string
	if held := run.Info().Held; len(held) > 0 {
		grant = held[0].Grant
		q.no = func() tea.Msg { return outcome("the request is denied", run.Refuse(m.ctx, held[0].ID)) }
	} else if grant, err = m.latestGrant(run); err != nil {
		return nil, err
	}
	q.text = fmt.Sprintf("The agent chose this. Allow %s to run %s alone?", grant, r.Name)
	q.yes = func() tea.Msg {
		if _, err := r.open(); err != nil {
			return status(err.Error())
		}
		allowed, err := r.workspace.AllowRun(m.ctx, r.Name, grant)
		return outcome("the agent may now "+allowed.Text, err)
	}
	return q, nil
}

func (m *model) latestGrant(run *runner.Run) (string, error) {
	const considered = 100
	var denied []audit.Entry
	err := run.Log(m.ctx, false, func(e audit.Entry) error {
		if e.Verdict == audit.Deny && e.Grant != "" {
			denied = append(denied[max(0, len(denied)-considered):], e)
		}
		return nil
	})
	if err != nil {
		return "", err
	}
	for i := len(denied) - 1; i >= 0; i-- {
		if !run.Allows(denied[i]) {
			return denied[i].Grant, nil
		}
	}
	return "", fmt.Errorf("run %s has no denial to answer", run.Info().Name)
}

func outcome(success string, err error) status {
	if err != nil {
		return status(err.Error())
	}
	return status(success)
}

// command runs one of agentspec's on the row's run.
func (m *model) command(r row, name string, flags ...string) tea.Cmd {
	return m.atTerminal(r, func(*runner.Run) (dir string, args []string) {
		return "/", append([]string{name, r.Name, "--workspace", r.id().workspace}, flags...)
	})
}

// fork starts the new run under the spec and the policies of the row's.
func (m *model) fork(r row) tea.Cmd {
	return m.atTerminal(r, func(run *runner.Run) (dir string, args []string) {
		args = []string{"run", "-d", "--fork", r.Name}
		spec, terms := run.Terms()
		if !terms.NoSpec {
			args = append(args, "-f", spec)
		}
		if terms.Revision != "" {
			args = append(args, "--spec-from", terms.Revision)
		}
		for _, policy := range terms.Policies {
			args = append(args, "--policy", policy)
		}
		return r.workspace.Dir(), args
	})
}

func (m *model) atTerminal(r row, command func(*runner.Run) (dir string, args []string)) tea.Cmd {
	away := func() error {
		run, err := r.open()
		if err == nil {
			dir, args := command(run)
			m.options.Command(dir, args...)
		}
		return err
	}
	return tea.Exec(interlude(away), func(err error) tea.Msg { return outcome("", err) })
}

// An interlude has the terminal to itself while the view is put away.
type interlude func() error

func (f interlude) Run() error        { return f() }
func (interlude) SetStdin(io.Reader)  {}
func (interlude) SetStdout(io.Writer) {}
func (interlude) SetStderr(io.Writer) {}
