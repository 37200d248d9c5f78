package workspace

import (
	"bytes"
	"context"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/runner/internal/store"
	"github.com/agentspec/agentspec/runner/internal/volume"
)

// Exceeds returns what the sandbox was given that spec would now keep out, or "".
func (b *Baseline) Exceeds(ctx context.Context, spec plan.Workspace, s store.Store) (string, error) {
	if b.Tip != b.Commit && !spec.History {
		return "the repository's history", nil
	}
	if b.History != nil {
		for _, name := range b.History.Named {
			if name != b.Branch && !slices.Contains(spec.Branches, name) {
				return "the branch " + text.Name(name), nil
			}
		}
	}
	rules := Rules{Global: []byte(strings.Join(spec.Exclude, "\n")), IgnoreCase: b.Exclude.IgnoreCase}
	if bytes.Equal(rules.Global, b.Exclude.Global) {
		return "", nil
	}
	paths := pathsOf(b.manifest.files)
	for _, p := range b.Included {
		paths = append(paths, string(p))
	}
	for p := range b.Synced {
		paths = append(paths, string(p))
	}
	m := matcher{Rules: rules, scratch: string(s)}
	defer m.close()
	ignored, err := m.ignored(ctx, paths)
	if i := slices.Index(ignored, true); i >= 0 {
		return text.Name(paths[i]), nil
	}
	return "", err
}

// Sync notes a file of the user's that the sandbox was given later. No rule ignores it.
func (b *Baseline) Sync(file string) {
	if b.Synced == nil {
		b.Synced = pathSet{}
	}
	b.Synced.add(file)
}

// Unmount forgets the mount points of an earlier start, and removes the empty files that stood for them.
func (b *Baseline) Unmount(dir volume.Dir) {
	if top, err := os.OpenRoot(dir.Top()); err == nil {
		defer top.Close()
		for _, p := range b.Mounted {
			if info, err := top.Lstat(p); err == nil && info.Mode().IsRegular() && info.Size() == 0 && !b.Has(p) {
				_ = top.Remove(p)
			}
		}
	}
	b.Mounted = nil
}

// OtherRefs names the sandbox's branches and its stash, if they hold commits that are not those of its HEAD.
func (b *Baseline) OtherRefs(dir volume.Dir, commits []Commit) (names []string) {
	top, err := os.OpenRoot(dir.Top())
	if err != nil {
		return nil
	}
	defer top.Close()
	refs := map[string]string{}
	holdsWork := func(name string) bool { return name == "refs/stash" || strings.HasPrefix(name, "refs/heads/") }
	for name, oid := range packedRefs(top) {
		if holdsWork(name) && len(refs) <= maxCommits {
			refs[name] = oid
		}
	}
	_ = fs.WalkDir(top.FS(), ".git/refs", func(p string, e fs.DirEntry, err error) error {
		if len(refs) > maxCommits {
			return fs.SkipAll
		}
		if p == ".git/refs/tags" && err == nil && e.IsDir() {
			return fs.SkipDir
		}
		if err == nil && e.Type().IsRegular() {
			refs[strings.TrimPrefix(p, ".git/")] = readSmallFile(top, p)
		}
		return nil
	})
	head := b.headOf(top)
	for _, name := range slices.Sorted(maps.Keys(refs)) {
		oid := store.OID(refs[name])
		recorded := oid == b.Tip || oid == head || slices.ContainsFunc(commits, func(c Commit) bool { return c.theirs == oid })
		given := b.History != nil && slices.Contains(b.History.Tips(), oid)
		if holdsWork(name) && !recorded && !given {
			names = append(names, strings.TrimPrefix(strings.TrimPrefix(name, "refs/"), "heads/"))
		}
	}
	return names
}
