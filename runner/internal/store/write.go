package store

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/internal/base/git"
)

// A Writer adds files to a commit. Deletions must come first: one that came
// later could remove the directory that has taken a file's place.
type Writer struct{ w *bufio.Writer }

// A Header starts a commit.
type Header struct {
	Ref, Who, Message string
	Time              int64
	Parent            OID // If Parent is empty, the commit follows the one that was written before it, if any.
}

// Begin starts a commit.
func (w Writer) Begin(h Header) {
	fmt.Fprintf(w.w, "commit %s\nmark :1\ncommitter %s %d +0000\ndata %d\n%s\n", h.Ref, h.Who, h.Time, len(h.Message), h.Message)
	if h.Parent != "" {
		fmt.Fprintf(w.w, "from %s\n", h.Parent)
	}
}

// Commit makes a commit of what fill writes, on top of parent if there is one.
func (s Store) Commit(ctx context.Context, parent OID, fill func(Writer) error) (OID, error) {
	return Import(ctx, s.git(), []string{"--force", "--depth=0"}, func(w Writer) error {
		w.Begin(Header{Ref: "refs/latest", Who: "agentspec <agentspec@localhost>", Message: "Baseline\n", Parent: parent})
		return fill(w)
	})
}

// Import adds commits to a repository, and returns the last. Unless all of them are whole, no ref moves.
func Import(ctx context.Context, g git.Git, flags []string, fill func(Writer) error) (OID, error) {
	p := g.Command(ctx, append([]string{"fast-import", "--quiet", "--done"}, flags...)...)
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
	fillErr := fill(Writer{w})
	if fillErr == nil {
		fmt.Fprint(w, "\nget-mark :1\ndone\n")
	}
	pipeErr := errors.Join(w.Flush(), stdin.Close())
	err = p.Explain(p.Wait())
	if fillErr != nil && pipeErr == nil { // If the pipe broke, git died first, and its error says why.
		err = fillErr
	}
	return OID(strings.TrimSpace(out.String())), err
}

// DeletionsFirst orders changes so that none removes the directory that has taken a file's place.
func DeletionsFirst(changes []Change) []Change {
	deletionFirst := func(a, b Change) int { return cmp.Compare(len(a.New.Mode), len(b.New.Mode)) } // Only Absent is empty.
	return slices.SortedStableFunc(slices.Values(changes), deletionFirst)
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

// Copy adds a file from another store.
func (w Writer) Copy(path string, e Entry, size int64, from *Reader) error {
	fmt.Fprintf(w.w, "M %s inline \"%s\"\ndata %d\n", e.Mode, quoter.Replace(path), size)
	if err := from.Copy(w.w, e.OID); err != nil {
		return err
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

// With commits some changes on top of parent, and flushes the store to the disk.
func (s Store) With(ctx context.Context, parent OID, changes []Change) (OID, error) {
	commit, err := s.Commit(ctx, parent, func(w Writer) error {
		for _, c := range DeletionsFirst(changes) {
			w.Set(c.Path, c.New)
		}
		return nil
	})
	if err != nil {
		return "", err
	}
	return commit, s.Sync()
}
