package store

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
)

// A Writer adds files to a commit. Deletions must come first: one that came
// later could remove the directory that has taken a file's place.
type Writer struct{ w *bufio.Writer }

// Commit makes a commit of what fill writes, on top of parent if there is one.
func (s Store) Commit(ctx context.Context, parent OID, fill func(Writer) error) (OID, error) {
	p := s.git().Command(ctx, "fast-import", "--quiet", "--force", "--done", "--depth=0")
	var out strings.Builder
	p.Stdout = &out
	stdin, err := p.StdinPipe()
	if err != nil {
		return "", err
	}
	if err := p.Start(); err != nil {
		return "", p.Explain(err)
	}
	w := bufio.NewWriterSize(stdin, 64<<10)
	fmt.Fprint(w, "commit refs/latest\nmark :1\ncommitter agentspec <agentspec@localhost> 0 +0000\ndata 9\nBaseline\n")
	if parent != "" {
		fmt.Fprintf(w, "from %s\n", parent)
	}
	fillErr := fill(Writer{w})
	if fillErr == nil {
		fmt.Fprint(w, "\nget-mark :1\ndone\n")
	}
	pipeErr := errors.Join(w.Flush(), stdin.Close())
	err = p.Explain(p.Wait())
	if fillErr != nil && pipeErr == nil { // otherwise git died first, and knows why
		err = fillErr
	}
	return OID(strings.TrimSpace(out.String())), err
}

var quoter = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// Put adds a file of exactly size bytes. A symlink's content is its target.
func (w Writer) Put(path string, mode Mode, size int64, content io.Reader) error {
	fmt.Fprintf(w.w, "M %s inline \"%s\"\ndata %d\n", mode, quoter.Replace(path), size)
	if _, err := io.CopyN(w.w, content, size); err != nil {
		return fmt.Errorf("storing %s: %w", path, err)
	}
	return w.w.WriteByte('\n')
}

// Set gives path a version that the store already holds, or deletes it.
func (w Writer) Set(path string, e Entry) {
	if e.Mode == Absent {
		fmt.Fprintf(w.w, "D \"%s\"\n", quoter.Replace(path))
	} else {
		fmt.Fprintf(w.w, "M %s %s \"%s\"\n", e.Mode, e.OID, quoter.Replace(path))
	}
}

// With makes a lasting commit of parent with some changes made.
func (s Store) With(ctx context.Context, parent OID, changes []Change) (OID, error) {
	commit, err := s.Commit(ctx, parent, func(w Writer) error {
		for _, deleting := range []bool{true, false} {
			for _, c := range changes {
				if (c.New.Mode == Absent) == deleting {
					w.Set(c.Path, c.New)
				}
			}
		}
		return nil
	})
	if err != nil {
		return "", err
	}
	return commit, s.Sync()
}
