// Package top is the live view of all runs. Begin with [Run].
//
// It decides nothing. A key that acts runs one of agentspec's own commands, or calls what such a command calls.
// Each text from a sandbox is escaped before it is laid out.
package top

import (
	"context"
	"errors"
	"slices"

	tea "charm.land/bubbletea/v2"

	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/project"
)

// framesPerSecond is enough for keys, and the renderer wakes this often while idle.
const framesPerSecond = 15

// Options say where the runs are, and how to act on them.
type Options struct {
	Project project.Options
	Palette text.Palette
	// Command runs agentspec in a directory, at the terminal, and returns when the user wants the view back.
	Command func(dir string, args ...string)
}

// Run shows the view at the process's terminal, until the user leaves it or ctx ends.
func Run(ctx context.Context, o Options) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	m := &model{ctx: ctx, options: o, relist: make(chan struct{}, 1), stopPane: func() {}}
	program := tea.NewProgram(m, tea.WithContext(ctx), tea.WithFPS(framesPerSecond), tea.WithoutSignalHandler())
	m.send = program.Send
	m.options.Project.Notify = func(n project.Notice) { program.Send(status(n.Message)) }
	go keepListing(ctx, m.options.Project, m.relist, program.Send)
	_, err := program.Run()
	if errors.Is(err, tea.ErrProgramKilled) && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// A status is a sentence for the line above the keys.
type status string

// A model is all that the screen shows. Only Bubble Tea's goroutine touches it.
type model struct {
	ctx     context.Context
	options Options
	send    func(tea.Msg)
	relist  chan struct{}

	width, height int
	rows          []row
	listed        bool  // rows has been read once
	chosen        runID // The choice follows its run when the order changes.
	status        status
	question      *question // that waits for y or n

	tab      tab
	shown    paneID // what page is of
	page     page
	scrolled int // lines from the start of a diff, or from the end of the others
	stopPane func()
}

func (m *model) Init() tea.Cmd { return nil }

func (m *model) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	var cmd tea.Cmd
	switch msg := msg.(type) {
	case tea.WindowSizeMsg:
		m.width = msg.Width
		m.height = msg.Height
	case tea.KeyPressMsg:
		cmd = m.press(msg.String())
	case listing:
		m.setRows(msg)
	case content:
		if msg.pane == m.shown {
			m.page = page{lines: msg.lines}
		}
	case *question:
		m.ask(msg)
	case status:
		m.status = msg
		m.listSoon()
	}
	m.followChoice()
	return m, cmd
}

// setRows keeps the choice on its run. If that is gone, the choice stays where it was in the list.
func (m *model) setRows(rows listing) {
	was := m.cursor()
	m.rows = rows
	m.listed = true
	if m.cursor() < 0 {
		m.choose(was)
	}
}

// cursor returns the index of the chosen row, or -1 if there is none.
func (m *model) cursor() int {
	return slices.IndexFunc(m.rows, func(r row) bool { return r.id() == m.chosen })
}

func (m *model) choose(index int) {
	if len(m.rows) > 0 {
		m.chosen = m.rows[max(0, min(index, len(m.rows)-1))].id()
	}
}

// followChoice has the pane show the chosen tab of the chosen run.
func (m *model) followChoice() {
	var wanted paneID
	i := m.cursor()
	if i >= 0 {
		wanted = paneID{run: m.chosen, tab: m.tab, state: m.rows[i].State}
	}
	if wanted == m.shown {
		return
	}
	m.stopPane()
	m.shown = wanted
	m.page = page{}
	m.scrolled = 0
	if i >= 0 {
		ctx, cancel := context.WithCancel(m.ctx)
		m.stopPane = cancel
		go fillPane(ctx, m.rows[i], wanted, m.send)
	}
}

func (m *model) listSoon() {
	select {
	case m.relist <- struct{}{}:
	default:
	}
}
