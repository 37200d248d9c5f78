package convert

import (
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// An Input is files to add.
type Input struct {
	Files map[string]store.Entry // as a work tree has them
	From  *store.Reader          // of the store that has their bytes
	// Index has what git stored for them last. That decides a mode which git does not trust, and whether text=auto leaves CRLF alone.
	Index map[string]store.Entry
	// IgnoreSafeCRLF is for files that are only compared.
	IgnoreSafeCRLF bool
}

// Add returns what git add stores for each file, and writes those blobs. If a file cannot be converted, the error is an [*Error].
func (c *Converter) Add(ctx context.Context, in Input) (map[string]store.Entry, error) {
	stored := map[string]store.Entry{}
	err := inBatches(ctx, slices.Sorted(maps.Keys(in.Files)), func(paths []string) error {
		return c.addBatch(ctx, in, paths, stored)
	})
	return stored, err
}

// Mode returns the mode that git add gives a file for which the index has another.
func (c *Converter) Mode(onDisk, indexed store.Mode) store.Mode {
	switch {
	case !onDisk.IsFile():
		return onDisk
	case indexed == store.Symlink && !c.symlinks:
		return store.Symlink
	case c.fileMode:
		return onDisk
	case indexed.IsFile():
		return indexed
	}
	return store.Regular
}

func (c *Converter) addBatch(ctx context.Context, in Input, paths []string, stored map[string]store.Entry) error {
	t, err := c.newTree(ctx, paths)
	if err != nil {
		return err
	}
	defer t.remove()
	t.Git = c.requiring(t.Git, "clean", "process")
	if in.IgnoreSafeCRLF {
		t.Git = t.WithSetting("core.safecrlf", "false")
	}
	attributes, err := AttributesIn(ctx, t.Git, paths)
	if err != nil {
		return err
	}
	var onDisk []string
	for _, p := range paths {
		file := in.Files[p]
		name := attributes[p].Filter
		missing := name != "" && c.filters[name] == nil
		entry := store.Entry{Mode: c.Mode(file.Mode, in.Index[p].Mode)}
		switch {
		case file.Mode == store.Absent:
		case file.Mode == store.Symlink:
			entry.OID, err = t.hash(ctx, in.From, file.OID, "--no-filters")
		case missing && file.OID == in.Index[p].OID: // At most its mode has changed.
			entry.OID = file.OID
		case missing:
			err = &MissingFilterError{name}
		case IsAttributesFile(p): // On the disk, it would be taken for rules.
			entry.OID, err = t.hash(ctx, in.From, file.OID, "--path="+p)
		default:
			onDisk = append(onDisk, p)
		}
		if err != nil {
			return err
		}
		stored[p] = entry
	}
	if err := t.add(ctx, in, onDisk, stored); err != nil {
		return err
	}
	for _, p := range onDisk {
		if err := c.checkReadsInput(ctx, t, p, attributes[p].Filter, stored[p]); err != nil {
			return err
		}
	}
	return nil
}

// hash gives git one blob through a pipe.
func (t tree) hash(ctx context.Context, from *store.Reader, blob store.OID, option string) (store.OID, error) {
	content, w := io.Pipe()
	copied := make(chan struct{})
	go func() {
		defer close(copied)
		w.CloseWithError(from.Copy(w, blob))
	}()
	out, err := t.Output(ctx, content, "hash-object", "-w", "--stdin", option)
	_, _ = io.Copy(io.Discard, content) // The reader must get to the end of the blob, even if git did not.
	<-copied
	return store.OID(strings.TrimSpace(out)), err
}

// add writes files to the tree and adds them to its index.
func (t tree) add(ctx context.Context, in Input, paths []string, stored map[string]store.Entry) error {
	if len(paths) == 0 {
		return nil
	}
	var indexed []store.Change
	for _, p := range paths {
		if err := t.write(p, in.Files[p], in.From); err != nil {
			return err
		}
		if old := in.Index[p]; old.Mode.IsFile() || old.Mode == store.Symlink {
			indexed = append(indexed, store.Change{Path: p, New: old})
		}
	}
	if err := SetInIndex(ctx, t.Git, indexed); err != nil {
		return err
	}
	if _, err := t.Output(ctx, asInput(paths), "update-index", "--add", "-z", "--stdin"); err != nil {
		return err
	}
	lines, err := t.List(ctx, "ls-files", "-z", "--stage")
	if err != nil {
		return err
	}
	if len(lines) != len(paths) {
		return errors.New("git takes no file of that name")
	}
	for _, line := range lines {
		about, p, _ := strings.Cut(line, "\t")
		fields := strings.Fields(about)
		stored[p] = store.Entry{Mode: store.Mode(fields[0]), OID: store.OID(fields[1])}
	}
	return nil
}

func (t tree) write(p string, e store.Entry, from *store.Reader) error {
	f, err := t.create(p)
	if err != nil {
		return err
	}
	err = from.Copy(f, e.OID)
	if err == nil && e.Mode == store.Executable {
		err = f.Chmod(0o700)
	}
	return errors.Join(err, f.Close())
}

// SetInIndex makes some changes in the index of g, and reads no file.
func SetInIndex(ctx context.Context, g git.Git, changes []store.Change) error {
	if len(changes) == 0 {
		return nil
	}
	var lines []string
	for _, c := range store.DeletionsFirst(changes) {
		if c.New.Mode == store.Absent {
			lines = append(lines, "0 "+string(c.Old.OID)+"\t"+c.Path)
		} else {
			lines = append(lines, string(c.New.Mode)+" "+string(c.New.OID)+"\t"+c.Path)
		}
	}
	_, err := g.Output(ctx, asInput(lines), "update-index", "-z", "--index-info")
	return err
}
