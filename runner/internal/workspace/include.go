package workspace

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/base/treepath"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// The limits of all that a spec includes.
const (
	maxIncludedFiles = 1000
	maxIncludedBytes = 16 << 20
)

// An IncludedFile is an ignored file of the user's that the spec grants.
type IncludedFile struct {
	Path treepath.Path
	Mode fs.FileMode
	Data []byte
}

// An Inclusion is what was found at the paths of workspace.include.
type Inclusion struct {
	Files   []IncludedFile
	Skipped []string // These are symlinks, special files and .git directories within an included directory.

	entries, bytes int
}

// ReadIncluded reads the files at or below some paths of the workspace dir. It follows no symlink, not even within
// the workspace, since the user has approved these paths and no others.
func ReadIncluded(dir string, paths []string) (*Inclusion, error) {
	in := &Inclusion{}
	if len(paths) == 0 {
		return in, nil
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	for _, p := range paths {
		if slices.ContainsFunc(paths, func(other string) bool { return other != p && fsutil.Within(p, other) }) {
			continue
		}
		if err := in.add(root, p); err != nil {
			return nil, fmt.Errorf("cannot include %s: %w", text.Name(p), err)
		}
	}
	return in, nil
}

func (in *Inclusion) add(root *os.Root, name string) error {
	var info fs.FileInfo
	at := ""
	for part := range strings.SplitSeq(name, "/") {
		if info != nil && !info.IsDir() {
			return nil
		}
		at = path.Join(at, part)
		var err error
		info, err = root.Lstat(at)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return nil
		case err != nil:
			return err
		case info.Mode()&fs.ModeSymlink != 0:
			return advice.Errorf("name the file itself, or use mounts if it lies outside the workspace", "%s is a symlink", text.Name(at))
		case treepath.IsGitDir(part) || !info.IsDir() && !info.Mode().IsRegular():
			return advice.Errorf("take it out of workspace.include", "%s is no ordinary file or directory", text.Name(at))
		}
	}
	return in.walk(root, name, info)
}

func (in *Inclusion) walk(root *os.Root, name string, info fs.FileInfo) error {
	const hint = "name fewer files, or use mounts for large ones"
	in.entries++
	switch {
	case in.entries > maxIncludedFiles:
		return advice.Errorf(hint, "more than %d files and directories are included", maxIncludedFiles)
	case treepath.IsGitDir(info.Name()) || !info.IsDir() && !info.Mode().IsRegular():
		in.Skipped = append(in.Skipped, name)
		return nil
	}
	f, err := root.OpenFile(name, fsutil.NoFollow, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	if opened, err := f.Stat(); err != nil || !os.SameFile(info, opened) {
		return errors.Join(err, errFileChanged)
	}
	if !info.IsDir() {
		data, err := fsutil.ReadAll(f, int64(maxIncludedBytes-in.bytes))
		if errors.Is(err, fsutil.ErrTooLarge) {
			return advice.Errorf(hint, "the included files hold more than %d MiB", maxIncludedBytes>>20)
		}
		in.bytes += len(data)
		in.Files = append(in.Files, IncludedFile{treepath.Path(name), info.Mode().Perm() | 0o400, data})
		return err
	}
	names, _ := f.Readdirnames(maxIncludedFiles + 1) // An empty directory gives an error too.
	slices.Sort(names)
	for _, child := range names {
		child = path.Join(name, child)
		info, err := root.Lstat(child)
		if err != nil {
			return err
		}
		if err := in.walk(root, child, info); err != nil {
			return err
		}
	}
	return nil
}

// Include returns those of files that the sandbox lacks and that no exclude matches, and notes that they are never to be recorded.
func (b *Baseline) Include(
	ctx context.Context, files []IncludedFile, exclude []string, s store.Store,
) (kept []IncludedFile, excluded []string, err error) {
	paths := make([]string, len(files))
	for i, f := range files {
		paths[i] = string(f.Path)
	}
	rules := Rules{Global: []byte(strings.Join(exclude, "\n")), IgnoreCase: b.Exclude.IgnoreCase}
	m := matcher{Rules: rules, scratch: string(s)}
	defer m.close()
	isExcluded, err := m.ignored(ctx, paths)
	if err != nil {
		return nil, nil, err
	}
	for i, p := range paths {
		switch {
		case isExcluded[i]:
			excluded = append(excluded, p)
		case !b.Has(p) && !b.Has(p+"/") && !b.Synced[treepath.Path(p)] && !b.manifest.liesBelowFile(p):
			kept = append(kept, files[i])
			b.Included = append(b.Included, files[i].Path)
		}
	}
	slices.Sort(b.Included)
	b.Included = slices.Compact(b.Included)
	return kept, excluded, nil
}

func (b *Baseline) isIncluded(p string) bool {
	_, found := slices.BinarySearch(b.Included, treepath.Path(p))
	return found
}
