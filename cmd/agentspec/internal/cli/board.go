package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"text/tabwriter"
	"time"

	"github.com/agentspec/agentspec/cmd/agentspec/internal/wording"
	"github.com/agentspec/agentspec/project"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"

	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/runner"
)

// A board shows a batch while it runs. On a terminal it redraws a table. Elsewhere it prints a line of JSON for each change of status.
type board struct {
	out  *os.File
	live bool

	mu    sync.Mutex
	tasks []project.Task
	drawn int // how many lines of the table are on the screen
}

func newBoard(out *os.File) *board {
	return &board{out: out, live: isTerminal(out) && os.Getenv("TERM") != "dumb"}
}

// start begins to draw the tasks. It returns a function that stops drawing and erases the table.
func (b *board) start(tasks []project.Task) (stop func()) {
	b.tasks = tasks
	if !b.live {
		return func() {}
	}
	done := make(chan struct{})
	var drawing sync.WaitGroup
	drawing.Go(func() {
		for {
			b.draw()
			select {
			case <-done:
				return
			case <-time.After(250 * time.Millisecond):
			}
		}
	})
	return func() {
		close(done)
		drawing.Wait()
		b.mu.Lock()
		defer b.mu.Unlock()
		fmt.Fprint(b.out, b.eraseSequence())
	}
}

func (b *board) update(t project.Task) {
	b.mu.Lock()
	defer b.mu.Unlock()
	was := b.tasks[t.Number-1]
	b.tasks[t.Number-1] = t
	if !b.live && t.Status != was.Status {
		line, _ := json.Marshal(t) // a Task always encodes
		fmt.Fprintln(b.out, text.EscapeJSON(string(line)))
	}
}

// above takes the table away for as long as show prints.
func (b *board) above(show func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	fmt.Fprint(b.out, b.eraseSequence())
	show()
}

// eraseSequence returns the escape sequence that erases the table, which the caller must print.
func (b *board) eraseSequence() string {
	if b.drawn == 0 {
		return ""
	}
	sequence := fmt.Sprintf("\r\x1b[%dA\x1b[J", b.drawn)
	b.drawn = 0
	return sequence
}

func (b *board) draw() {
	b.mu.Lock()
	defer b.mu.Unlock()
	_, height, _ := term.GetSize(int(b.out.Fd()))
	lines := append(taskLines(mostRelevant(b.tasks, max(cmp.Or(height, 24)-3, 1)), nil), tally(b.tasks))
	// With wrapping off, a long line still takes one row.
	fmt.Fprint(b.out, b.eraseSequence(), "\x1b[?7l", strings.Join(lines, "\n"), "\n\x1b[?7h")
	b.drawn = len(lines)
}

// mostRelevant returns at most n tasks, in order: those that are live, then the latest to end, then the next to start.
func mostRelevant(tasks []project.Task, n int) []project.Task {
	latest := func(t project.Task) time.Time {
		if t.Status.Live() {
			return t.Started.AddDate(1, 0, 0)
		}
		return t.Ended
	}
	some := slices.SortedStableFunc(slices.Values(tasks), func(a, b project.Task) int { return latest(b).Compare(latest(a)) })
	return slices.SortedFunc(slices.Values(some[:min(n, len(some))]), func(a, b project.Task) int { return a.Number - b.Number })
}

// taskLines returns a table of tasks. Given the workspace's runs by name, it adds a column for the state of their changes.
func taskLines(tasks []project.Task, runs map[string]runner.Info) []string {
	var table strings.Builder
	w := tabwriter.NewWriter(&table, 0, 0, 2, ' ', 0)
	withTokens := hasTokens(tasks)
	row := func(tokens, state, prompt string, cells ...string) {
		if withTokens {
			cells = append(cells, tokens)
		}
		if runs != nil {
			cells = append(cells, state)
		}
		if tasks[0].Prompt != "" {
			cells = append(cells, prompt)
		}
		fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	row("TOKENS", "CHANGES", "PROMPT", "RUN", "STATUS", "EXIT", "FILES", "LINES", "DENIALS", "TIME")
	for _, t := range tasks {
		exit := "-"
		files := "-"
		lines := "-"
		denials := "-"
		took := "-"
		state := "-"
		if t.Exit != nil {
			exit = strconv.Itoa(*t.Exit)
		}
		if t.Status.Live() {
			took = time.Since(t.Started).Round(time.Second).String()
		} else if !t.Ended.IsZero() {
			files = strconv.Itoa(t.Files)
			lines = fmt.Sprintf("+%d -%d", t.Added, t.Removed)
			denials = strconv.Itoa(t.Denials)
			took = t.Ended.Sub(t.Started).Round(time.Second).String()
		}
		if run, kept := runs[t.Run]; kept {
			state = string(run.State)
		} else if t.Status.Final() {
			state = "discarded"
		}
		row(wording.Tokens(t.Tokens), state, text.Escape(text.Clip(strings.Join(strings.Fields(t.Prompt), " "), 50)),
			t.Run, string(t.Status), exit, files, lines, denials, took)
	}
	_ = w.Flush() // writing to memory cannot fail
	return strings.Split(strings.TrimSuffix(table.String(), "\n"), "\n")
}

// printTasks prints a table. At a terminal, the prompts are cut to fit that.
func printTasks(tasks []project.Task, runs map[string]runner.Info) {
	width, _, err := term.GetSize(int(os.Stdout.Fd()))
	lines := taskLines(tasks, runs)
	promptColumn := strings.LastIndex(lines[0], "PROMPT")
	for _, line := range lines {
		if err == nil && promptColumn >= 0 && promptColumn < width {
			line = ansi.Truncate(line, width, "...")
		}
		fmt.Println(line)
	}
}

// tally counts a batch's tasks by status.
func tally(tasks []project.Task) string {
	counts := map[project.Status]int{}
	for _, t := range tasks {
		counts[t.Status]++
	}
	var parts []string
	for _, s := range []project.Status{
		project.TaskDone, project.TaskFailed, project.TaskError, project.TaskInterrupted,
		project.TaskRunning, project.TaskStarting, project.TaskQueued,
	} {
		if counts[s] > 0 {
			parts = append(parts, fmt.Sprint(counts[s], " ", s))
		}
	}
	line := fmt.Sprintf("batch %s: %s", tasks[0].Batch, strings.Join(parts, ", "))
	if hasTokens(tasks) {
		line += "; " + wording.Tokens(tokensOf(tasks)) + " tokens"
	}
	return line
}
