package cli

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/runner"
)

// All of agentspec's own messages go through this file, which escapes them and writes them to standard error.

// maxDetails bounds the lines under one message.
const maxDetails = 50

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

func palette(f *os.File) text.Palette {
	return text.Palette(isTerminal(f) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb")
}

func notify(message string) {
	fmt.Fprintln(os.Stderr, palette(os.Stderr).Paint(text.Bold, "agentspec:"), text.Escape(message))
}

func notifyf(format string, args ...any) { notify(fmt.Sprintf(format, args...)) }

// details prints lines under the last message, at most limit of them.
func details(limit int, lines ...string) {
	for _, line := range lines[:min(len(lines), limit)] {
		fmt.Fprintln(os.Stderr, " ", text.Escape(line))
	}
	if len(lines) > limit {
		fmt.Fprintf(os.Stderr, "  and %d more\n", len(lines)-limit)
	}
}

func labelled(label, line string) {
	fmt.Fprintln(os.Stderr, " ", palette(os.Stderr).Paint(text.Cyan, label+":"), text.Escape(line))
}

func showDiagnostics(diags diag.List) { diags.Write(os.Stderr, bool(palette(os.Stderr))) }

func report(err error) {
	if diags, ok := errors.AsType[diag.List](err); ok {
		showDiagnostics(diags)
		return
	}
	p := palette(os.Stderr)
	fmt.Fprintln(os.Stderr, p.Paint(text.Bold, "agentspec:"), p.Paint(text.Red, "error:"),
		text.Escape(strings.ReplaceAll(err.Error(), "\n", "; ")))
	if a, ok := errors.AsType[*advice.Error](err); ok {
		details(maxDetails, a.Details...)
		labelled("hint", hintOf(a))
	} else if fsutil.DiskFull(err) {
		labelled("hint", "make room, as with  agentspec prune --all  and try again")
	}
}

func printJSON[T any](v T) error {
	data, err := fsutil.JSON(v)
	if err == nil {
		_, err = os.Stdout.WriteString(text.EscapeJSON(string(data)))
	}
	return err
}

// debugLogger writes each record as one line, with the time since the program began.
// Its values are quoted where they hold a control character.
func debugLogger() *slog.Logger {
	began := time.Now()
	shorten := func(_ []string, a slog.Attr) slog.Attr {
		switch a.Key {
		case slog.TimeKey:
			return slog.String("debug", fmt.Sprintf("%.3fs", time.Since(began).Seconds()))
		case slog.LevelKey:
			return slog.Attr{}
		}
		return a
	}
	return slog.New(slog.NewTextHandler(debugOutput{}, &slog.HandlerOptions{Level: slog.LevelDebug, ReplaceAttr: shorten}))
}

// debugOutput ends each line with a carriage return too at a terminal, which a run puts in raw mode.
type debugOutput struct{}

func (debugOutput) Write(line []byte) (int, error) {
	out := string(line)
	if isTerminal(os.Stderr) {
		out = strings.ReplaceAll(out, "\n", "\r\n")
	}
	_, err := os.Stderr.WriteString(out)
	return len(line), err
}

var ownStdio = runner.Stdio{In: os.Stdin, Out: os.Stdout, Err: os.Stderr}
