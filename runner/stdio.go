package runner

import (
	"io"
	"os"

	"github.com/agentspec/agentspec/runner/internal/control"
	"github.com/agentspec/agentspec/runner/internal/sandbox"
	"github.com/agentspec/agentspec/runner/internal/terminal"
)

// Stdio is a command's standard input, output and error, all of which must be set.
type Stdio struct{ In, Out, Err *os.File }

// AllowClipboard lets output write a terminal's clipboard and ask for it. Without it, the sequences that do so are left
// out of all that r and its runs write to a terminal. Pipes and files always get every byte. Call it before r is shared.
func (r *Runner) AllowClipboard() { r.clipboard = true }

func (r *Runner) stdio(s Stdio) sandbox.Stdio {
	return sandbox.Stdio{Own: new(terminal.Files(s)), Clipboard: r.clipboard}
}

func (r *Runner) clientStdio(s Stdio) control.Stdio {
	return control.Stdio{Files: terminal.Files(s), Clipboard: r.clipboard}
}

// guard returns the writer for untrusted output to w.
func (r *Runner) guard(w io.Writer) io.Writer {
	if r.clipboard {
		return w
	}
	return terminal.GuardClipboard(w)
}
