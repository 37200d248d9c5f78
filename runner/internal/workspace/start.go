package workspace

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/internal/base/treepath"
	"github.com/agentspec/agentspec/runner/internal/pack"
	"github.com/agentspec/agentspec/runner/internal/store"
)

const submoduleMode store.Mode = "160000"

const uncommittedMessage = "Uncommitted changes at the start of the run"

// A start is the index with which a sandbox that has history begins.
//
// The files on disk can differ from the user's commit although nothing is uncommitted: a sparse checkout lacks some,
// a filter converts some, and a submodule has files where the commit has one entry. There the index
// has what the commit has, so that the log shows no change that the user did not make.
type start struct {
	*manifest
	entries     []pack.File // They are sorted by path.
	uncommitted bool        // The entries differ from the user's commit.
	omitted     []string    // A sparse checkout leaves out these files.
	conversions
}

// compareWithHead runs no filter. It takes a file for unchanged if the user's index has its size and time.
func compareWithHead(ctx context.Context, src Source, m *manifest, head store.OID) (*start, error) {
	s := &start{manifest: m, entries: slices.Collect(m.entries)}
	if head == "" {
		return s, nil
	}
	user := src.Repo.User()
	if src.Checkout != nil {
		user = src.Checkout.git
	}
	committed, err := store.FilesOf(ctx, user.AsStored(), head)
	if err != nil {
		return nil, err
	}
	differing := maps.Clone(committed)
	for _, e := range s.entries {
		if committed[e.Path] == s.versionOf(e) {
			delete(differing, e.Path)
		}
	}
	if len(differing) > 0 {
		index, err := git.ReadIndex(ctx, user, func(path string, _ bool) bool { return differing[path] != store.Entry{} })
		if err != nil {
			return nil, err
		}
		s.keepCommitted(src.files(), differing, index)
	}
	s.uncommitted = len(s.entries) != len(committed) ||
		slices.ContainsFunc(s.entries, func(e pack.File) bool { return committed[e.Path] != s.versionOf(e) })
	return s, nil
}

func (s *start) versionOf(e pack.File) store.Entry {
	return store.Entry{Mode: store.Mode(strconv.FormatUint(uint64(e.Mode), 8)), OID: store.OID(s.Format.Hex(e.ID))}
}

// keepCommitted gives the entries the commit's version of each path that differs through no change of the user's.
func (s *start) keepCommitted(dir string, differing map[string]store.Entry, index map[string]git.IndexEntry) {
	var added []pack.File
	inSubmodule := map[string]bool{}
	for _, p := range slices.Sorted(maps.Keys(differing)) {
		want := differing[p]
		staged := index[p]
		mode, _ := strconv.ParseUint(string(want.Mode), 8, 32) // Git printed it.
		entry := pack.File{Path: p, Mode: uint32(mode), ID: pack.ParseID(string(want.OID))}
		i, isFile := s.search(p)
		switch {
		case store.Mode(staged.Mode) != want.Mode:
		case isFile:
			e := &s.entries[i]
			if want.Mode.IsFile() && e.Mode == entry.Mode && store.OID(staged.Object) == want.OID && staged.Describes(e.Size, e.Modified) {
				s.convert(filepath.Join(dir, p), *e, entry.ID, s.Format)
				e.ID = entry.ID
			}
		case s.liesBelowFile(p):
		case want.Mode == submoduleMode:
			for _, f := range s.below(p + "/") {
				inSubmodule[f.path] = true
			}
			entry.Omitted = !s.has(p + "/")
			added = append(added, entry)
		case staged.Omitted && !s.has(p+"/"):
			entry.Omitted = true
			added = append(added, entry)
			s.omitted = append(s.omitted, p)
		}
	}
	s.entries = slices.DeleteFunc(s.entries, func(e pack.File) bool { return inSubmodule[e.Path] })
	s.entries = append(s.entries, added...)
	slices.SortFunc(s.entries, func(a, b pack.File) int { return strings.Compare(a.Path, b.Path) })
}

// liesBelowFile reports whether there is a file where p needs a directory.
func (m *manifest) liesBelowFile(p string) bool {
	for dir := path.Dir(p); dir != "."; dir = path.Dir(dir) {
		if m.has(dir) {
			return true
		}
	}
	return false
}

// pack writes the objects that the start needs. tip is head, or a commit on top of it with what was uncommitted.
// conversions is the tree for [conversionsRef], if any file is filtered.
func (s *start) pack(dir string, head store.OID) (tip, conversions store.OID, err error) {
	w, err := pack.Create(dir, s.Format)
	if err != nil {
		return "", "", err
	}
	defer w.Abandon()
	tip = head
	if s.uncommitted {
		id, err := w.AddCommit(slices.Values(s.entries), pack.Header{Parent: string(head), Time: time.Now(), Message: uncommittedMessage})
		if err != nil {
			return "", "", err
		}
		tip = store.OID(s.Format.Hex(id))
	}
	if len(s.onDisk) > 0 {
		id, err := w.AddTree(slices.Values(s.table()))
		if err != nil {
			return "", "", err
		}
		conversions = store.OID(s.Format.Hex(id))
	}
	_, err = w.Finish()
	return tip, conversions, err
}

// config returns the sections that the sandbox's git needs to treat the files as the user's does.
func (s *start) config() (sections string) {
	if len(s.omitted) > 0 {
		sections += "[core]\n\tsparseCheckout = true\n\tsparseCheckoutCone = false\n"
	}
	if len(s.onDisk) > 0 {
		sections += conversionsConfig
	}
	return sections
}

// write writes the index, the attributes and the patterns of a sparse checkout.
func (s *start) write(gitDir string) error {
	attributes := repositoryAttributes + strings.Join(s.attributes, "")
	if err := os.WriteFile(filepath.Join(gitDir, "info", "attributes"), []byte(attributes), 0o644); err != nil {
		return err
	}
	if len(s.omitted) > 0 {
		if err := os.WriteFile(filepath.Join(gitDir, "info", "sparse-checkout"), []byte(s.sparsePatterns()), 0o644); err != nil {
			return err
		}
	}
	f, err := os.Create(filepath.Join(gitDir, "index"))
	if err != nil {
		return err
	}
	return errors.Join(s.Format.WriteIndex(f, len(s.entries), slices.Values(s.entries)), f.Close())
}

// outside returns what a sparse checkout leaves out, in as few paths as can be. That of a directory ends in a slash.
func (s *start) outside() (paths []treepath.Path) {
	for _, p := range s.omitted {
		suffix := ""
		for dir := path.Dir(p); dir != "." && !s.has(dir+"/"); dir = path.Dir(dir) {
			p = dir
			suffix = "/"
		}
		paths = append(paths, treepath.Path(p+suffix))
	}
	return slices.Compact(paths)
}

// sparsePatterns leave out exactly what the sandbox lacks. The user's own patterns would
// let a rebase remove a file that lies outside them, and that would come back as a deletion.
func (s *start) sparsePatterns() string {
	var patterns strings.Builder
	patterns.WriteString("/*\n")
	for _, p := range s.outside() {
		fmt.Fprintf(&patterns, "!%s\n", patternFor(string(p)))
	}
	return patterns.String()
}

// No pattern can hold a line break, so a wildcard stands for it.
var patternEscaper = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, " ", `\ `, "\n", "?", "\r", "?")

// patternFor returns the pattern, in gitignore syntax, that matches one path.
func patternFor(path string) string { return "/" + patternEscaper.Replace(path) }
