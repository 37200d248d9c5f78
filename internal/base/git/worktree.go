package git

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/internal/base/fsutil"
)

// maxIgnoreFile bounds a .gitignore.
const maxIgnoreFile = 16 << 20

// Differences lists, by absolute path, the files of the work tree that are not as in the revision, untracked ones too.
// No filter is run, so a filtered file that has been touched counts as different.
func (r Revision) Differences(ctx context.Context) ([]string, error) {
	g, err := r.User().WithoutFilters(ctx)
	if err != nil {
		return nil, err
	}
	// To look into a submodule, git would start another git, which has the submodule's filters.
	listing := []string{"diff", "-z", "--name-only", "--no-renames", "--no-ext-diff", "--ignore-submodules=dirty", r.Commit, "--"}
	if r.Commit == "" { // Before the first commit, every file is new.
		listing = []string{"ls-files", "-z"}
	}
	changed, err := g.List(ctx, listing...)
	if err != nil {
		return nil, err
	}
	added, err := r.untracked(ctx)
	if err != nil {
		return nil, err
	}
	paths, err := r.submoduleDifferences(ctx)
	for _, name := range slices.Concat(changed, added) {
		paths = append(paths, filepath.Join(r.Top, name))
	}
	return paths, err
}

func (r Repo) untracked(ctx context.Context) ([]string, error) {
	return r.User().List(ctx, "ls-files", "-z", "--others", "--exclude-standard")
}

// WithoutFilters turns off each filter that the configuration defines.
func (g Git) WithoutFilters(ctx context.Context) (Git, error) {
	keys, err := g.List(ctx, "config", "-z", "--name-only", "--get-regexp", `^filter\..*\.(clean|smudge|process|required)$`)
	if err != nil && Status(err) != 1 { // the status for no such key
		return Git{}, err
	}
	g.settings = slices.Clone(g.settings)
	for _, key := range keys {
		g.settings = append(g.settings, setting{key, ""})
	}
	return g, nil
}

// submoduleDifferences compares each submodule that is checked out with its own HEAD.
func (r Repo) submoduleDifferences(ctx context.Context) ([]string, error) {
	submodules, err := r.Submodules(ctx)
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, dir := range slices.Sorted(maps.Keys(submodules)) {
		if fsutil.RealPath(dir) != dir || !hasEntry(dir, ".git") {
			continue
		}
		head, err := Resolve(ctx, dir, "HEAD")
		if err != nil {
			return nil, err
		}
		more, err := head.Differences(ctx)
		if err != nil {
			return nil, err
		}
		paths = append(paths, more...)
	}
	return paths, nil
}

// Submodules returns the commit that the index has for each submodule, by its absolute path.
func (r Repo) Submodules(ctx context.Context) (map[string]string, error) {
	return r.submodulesOf(ctx, "ls-files", "-z", "--stage")
}

// Submodules is [Repo.Submodules] for the revision.
func (r Revision) Submodules(ctx context.Context) (map[string]string, error) {
	return r.submodulesOf(ctx, "ls-tree", "-z", "-r", r.Commit)
}

// submodulesOf reads a listing whose entries are a mode, two more fields of which the longer is the object, a tab and a name.
func (r Repo) submodulesOf(ctx context.Context, listing ...string) (map[string]string, error) {
	entries, err := r.User().List(ctx, listing...)
	commits := map[string]string{}
	for _, entry := range entries {
		about, name, _ := strings.Cut(entry, "\t")
		if fields := strings.Fields(about); fields[0] == submoduleMode {
			commits[filepath.Join(r.Top, name)] = slices.MaxFunc(fields, func(a, b string) int { return len(a) - len(b) })
		}
	}
	return commits, err
}

// NoLongerIgnored lists, from the top of the work tree, the untracked files that the revision's
// rules ignore and the work tree's do not.
func (r Revision) NoLongerIgnored(ctx context.Context) ([]string, error) {
	untracked, err := r.untracked(ctx)
	if err != nil || len(untracked) == 0 {
		return nil, err
	}
	scratch, err := os.MkdirTemp("", "agentspec-rules-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	gitDir := filepath.Join(scratch, ".git")
	if err := Init(gitDir, "sha1", "unborn", ""); err != nil {
		return nil, err
	}
	if err := r.copyIgnoreFiles(ctx, scratch); err != nil {
		return nil, err
	}
	names := "./" + strings.Join(untracked, "\x00./") + "\x00" // so that none is read as a pathspec's magic
	out, err := Private(gitDir).With(gitDir, scratch).Output(ctx, strings.NewReader(names),
		"check-ignore", "--no-index", "--stdin", "-z")
	if Status(err) == 1 { // none is ignored
		return nil, nil
	}
	var ignored []string
	for name := range strings.SplitSeq(strings.TrimSuffix(out, "\x00"), "\x00") {
		ignored = append(ignored, strings.TrimPrefix(name, "./"))
	}
	return ignored, err
}

// copyIgnoreFiles writes each .gitignore of the revision at its place below dir.
func (r Revision) copyIgnoreFiles(ctx context.Context, dir string) error {
	names, err := r.User().List(ctx, "ls-tree", "-r", "-z", "--name-only", r.Commit)
	if err != nil {
		return err
	}
	for _, name := range names {
		if filepath.Base(name) != ".gitignore" || !filepath.IsLocal(name) {
			continue
		}
		rules, err := r.ReadRegular(ctx, filepath.Join(r.Top, name), maxIgnoreFile)
		if errors.Is(err, fsutil.ErrNotRegular) { // git follows no symlink here either
			continue
		} else if err != nil {
			return err
		}
		if err := os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700); err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dir, name), rules, 0o600); err != nil {
			return err
		}
	}
	return nil
}

// Converts reports whether git would change more than the line endings of one of some files, given
// by absolute path, as it checks it out.
func (r Repo) Converts(ctx context.Context, paths []string) (bool, error) {
	args := append([]string{"check-attr", "-z", "ident", "filter", "working-tree-encoding", "--"}, paths...)
	fields, err := r.User().List(ctx, args...)
	for answer := range slices.Chunk(fields, 3) { // the path, the attribute and its value
		if value := answer[len(answer)-1]; value != "unspecified" && value != "unset" {
			return true, err
		}
	}
	return false, err
}
