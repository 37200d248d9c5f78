package runner

import (
	"io"
	"os"

	"github.com/agentspec/agentspec/runner/internal/sandbox"
)

// Stdio is a command's standard input, output and error, all of which must be set.
type Stdio struct{ In, Out, Err *os.File }

// AllowClipboard lets output write a terminal's clipboard and ask for it. Without it, the sequences that do so are left
// out of all that r and its runs write to a terminal. Pipes and files always get every byte. Call it before r is shared.
func (r *Runner) AllowClipboard() { r.clipboard = true }

func (r *Runner) stdio(s Stdio) sandbox.Stdio {
	return sandbox.Stdio{In: s.In, Out: s.Out, Err: s.Err, Clipboard: r.clipboard}
}

// guard returns the writer for untrusted output to w.
func (r *Runner) guard(w io.Writer) io.Writer { return r.stdio(Stdio{}).Guard(w) }
