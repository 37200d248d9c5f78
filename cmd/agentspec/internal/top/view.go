package top

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"github.com/agentspec/agentspec/cmd/agentspec/internal/wording"
	"github.com/agentspec/agentspec/internal/base/text"
)

const (
	keys       = "Enter attach  r reply  a apply  f fork  s stop  x discard  Tab view  q quit"
	fewKeys    = "Enter attach  r reply  Tab view  q quit"
	answerKeys = "y yes  n no  Esc neither  PgUp/PgDn scroll"

	minWidth  = 40
	minHeight = 10
	// maxNameWidth bounds the columns of the run's name and of its workspace's.
	maxNameWidth = 14
	minTaskWidth = 16
)

// spareColumns give way to the task in a narrow window, in this order.
var spareColumns = []string{"TOKENS", "DENIED", "FILES"}

func (m *model) View() tea.View {
	lines := []line{plain("The window is too small.")}
	if m.width >= minWidth && m.height >= minHeight {
		lines = slices.Concat(m.table(), []line{m.tabs()}, m.pane(), m.footer())
	}
	var screen []string
	for _, l := range lines {
		screen = append(screen, m.options.Palette.Paint(l.style, ansi.Truncate(l.text, m.width, "...")))
	}
	view := tea.NewView(strings.Join(screen, "\n"))
	view.AltScreen = true
	return view
}

// tableHeight counts the heading too.
func (m *model) tableHeight() int { return 1 + max(1, min(len(m.rows), m.height/3)) }

func (m *model) paneHeight() int { return max(0, m.height-m.tableHeight()-1-len(m.footer())) }

// table shows the rows around the chosen one.
func (m *model) table() []line {
	shown := m.tableHeight() - 1
	first := max(0, min(m.cursor()-shown/2, len(m.rows)-shown))
	rows := m.rows[first:min(first+shown, len(m.rows))]
	cells := [][]string{{" ", "WORKSPACE", "NAME", "STATE", "FILES", "DENIED", "TOKENS", "TASK"}}
	for _, r := range rows {
		cells = append(cells, m.cells(r))
	}
	for _, heading := range spareColumns {
		if taskColumn := strings.Index(aligned(cells)[0].text, "TASK"); taskColumn+minTaskWidth > m.width {
			dropColumn(cells, heading)
		}
	}
	lines := aligned(cells)
	lines[0].style = text.Bold
	for i, r := range rows {
		if r.urgency() <= 1 {
			lines[1+i].style = text.Yellow
		}
	}
	if len(rows) == 0 && m.listed {
		return append(lines, plain("  No workspace has runs. Start one with  agentspec run -d"))
	}
	return padded(lines, m.tableHeight())
}

func (m *model) cells(r row) []string {
	cursor := " "
	if r.id() == m.chosen {
		cursor = ">"
	}
	denials := "-"
	if r.Denials > 0 {
		denials = strconv.Itoa(r.Denials)
	}
	short := func(name string) string { return ansi.Truncate(plain(name).text, maxNameWidth, "...") }
	return []string{
		cursor, short(filepath.Base(r.workspace.Dir())), short(r.Name), wording.State(r.Info),
		strconv.Itoa(r.Files), denials, wording.Tokens(r.Tokens), wording.Task(r.Info),
	}
}

func dropColumn(cells [][]string, heading string) {
	column := slices.Index(cells[0], heading)
	for i, row := range cells {
		cells[i] = slices.Delete(row, column, column+1)
	}
}

// aligned makes lines of cells, with a space between the columns.
func aligned(cells [][]string) (lines []line) {
	widths := make([]int, len(cells[0]))
	for _, row := range cells {
		for i, cell := range row[:len(row)-1] {
			widths[i] = max(widths[i], ansi.StringWidth(cell)+1)
		}
	}
	for _, row := range cells {
		var b strings.Builder
		for i, cell := range row {
			b.WriteString(cell + strings.Repeat(" ", max(0, widths[i]-ansi.StringWidth(cell))))
		}
		lines = append(lines, plain(b.String()))
	}
	return lines
}

func padded(lines []line, height int) []line {
	return slices.Concat(lines, make([]line, height-len(lines)))
}

func (m *model) tabs() line {
	i := m.cursor()
	if i < 0 {
		return line{}
	}
	names := slices.Clone(tabNames)
	names[m.shownTab()] = "[" + names[m.shownTab()] + "]"
	r := m.rows[i]
	return styled(text.Cyan, fmt.Sprintf("-- %s -- %d of %d: run %s in %s ", strings.Join(names, " "), i+1, len(m.rows), r.Name, r.workspace.Dir()))
}

func (m *model) shownTab() tab {
	if m.question != nil && m.question.page != nil {
		return diffTab
	}
	return m.tab
}

func (m *model) paneLines() []line {
	if m.question != nil && m.question.page != nil {
		return m.question.page.at(m.width)
	}
	return m.page.at(m.width)
}

// pane shows a diff from its start, and the others from their end.
func (m *model) pane() []line {
	lines := m.paneLines()
	hidden := max(0, len(lines)-m.paneHeight())
	first := min(m.scrolled, hidden)
	if m.shownTab() != diffTab {
		first = hidden - first
	}
	return padded(lines[first:first+len(lines)-hidden], m.paneHeight())
}

func (m *model) scroll(down int) {
	if m.shownTab() != diffTab {
		down = -down
	}
	m.scrolled = max(0, min(m.scrolled+down, len(m.paneLines())-m.paneHeight()))
}

// footer shows all of a question, however many lines that takes, since the end of a host says whose it is.
func (m *model) footer() (lines []line) {
	message := plain(string(m.status))
	help := keys
	if len(keys) > m.width {
		help = fewKeys
	}
	if m.question != nil {
		message = styled(text.Bold, m.question.text)
		help = answerKeys
	}
	for part := range strings.SplitSeq(ansi.Wrap(message.text, max(m.width, minWidth), ""), "\n") {
		lines = append(lines, line{part, message.style})
	}
	return append(lines, plain(help))
}
