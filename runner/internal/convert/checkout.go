package convert

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/runner/internal/store"
)

// A Sink takes the size bytes of a file, and returns their id.
type Sink func(content *os.File, size int64) (store.OID, error)

// CheckOut gives sink the bytes that a checkout writes for each of some stored files, and returns the files with the ids from sink.
// What is not a regular file is returned as it is. If a file cannot be converted, the error is an [*Error].
func (c *Converter) CheckOut(ctx context.Context, stored map[string]store.Entry, sink Sink) (map[string]store.Entry, error) {
	written := maps.Clone(stored)
	paths := slices.DeleteFunc(slices.Sorted(maps.Keys(stored)), func(p string) bool { return !stored[p].Mode.IsFile() })
	err := inBatches(ctx, paths, func(paths []string) error {
		t, err := c.newTree(ctx, paths)
		if err != nil {
			return err
		}
		defer t.remove()
		t.Git = c.requiring(t.Git, "smudge")
		names, err := t.checkOut(ctx, stored, paths)
		if err != nil {
			return err
		}
		for p, name := range names {
			oid, err := pour(name, sink)
			if err != nil {
				return err
			}
			written[p] = store.Entry{Mode: stored[p].Mode, OID: oid}
		}
		return nil
	})
	return written, err
}

// checkOut writes each file under a name of git's choosing, and returns those names.
func (t tree) checkOut(ctx context.Context, stored map[string]store.Entry, paths []string) (map[string]string, error) {
	var entries []store.Change
	for _, p := range paths {
		entries = append(entries, store.Change{Path: p, New: stored[p]})
	}
	if err := SetInIndex(ctx, t.Git, entries); err != nil {
		return nil, err
	}
	lines, err := t.ListFrom(ctx, asInput(paths), "checkout-index", "--temp", "-z", "--stdin")
	if err != nil {
		return nil, err
	}
	if len(lines) != len(paths) {
		return nil, errors.New("git does not check it out")
	}
	names := map[string]string{}
	for _, line := range lines {
		name, p, _ := strings.Cut(line, "\t")
		names[p] = filepath.Join(t.top, name)
	}
	return names, nil
}

func pour(name string, sink Sink) (store.OID, error) {
	f, err := os.Open(name)
	if err != nil {
		return "", err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return "", err
	}
	return sink(f, info.Size())
}
