package workspace

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/internal/fsutil"
	"github.com/agentspec/agentspec/internal/text"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// The limits of a workspace. Past one, recording is refused and the copy is kept.
const (
	maxFiles        = 2_000_000
	maxChangedBytes = 32 << 30
	maxPathBytes    = 4000
)

// A Result is what a sandbox left.
type Result struct {
	Commit  store.OID
	Ignored []string // new paths that the baseline's rules ignore
	Special []string // sockets, named pipes and nested .git directories
}

// Record commits the state of the copy in dir to the store. The sandbox must
// have ended. The copy is hostile: no symlink in it is followed, and nothing in
// it is given to git but the bytes of its files.
func (b *Baseline) Record(ctx context.Context, dir string, s store.Store) (Result, error) {
	if err := os.Chmod(dir, 0o755); err != nil {
		return Result{}, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return Result{}, err
	}
	defer root.Close()
	sc := b.newScan(s)
	defer sc.close()
	if err := sc.walk(ctx, root, ""); err != nil {
		return Result{}, err
	}

	var deleted []string
	for p := range b.Stamps {
		if !sc.seen[p] && !slices.ContainsFunc(b.Mounted, func(m string) bool { return fsutil.Within(p, m) }) {
			deleted = append(deleted, p)
		}
	}
	if sc.result.Commit = b.Commit; len(deleted)+len(sc.touched) == 0 {
		return sc.result, nil
	}
	sc.result.Commit, err = s.Commit(ctx, b.Commit, func(w store.Writer) error {
		for _, p := range deleted {
			w.Set(p, store.Entry{})
		}
		for _, p := range sc.touched {
			if _, err := put(w, root, p); err != nil {
				return err
			}
		}
		return nil
	})
	return sc.result, err
}

// A scan finds the files of a copy that may differ from its baseline.
type scan struct {
	*Baseline
	dirs     map[string]bool // those of the baseline
	matchers []*matcher
	exclude  *matcher

	seen    map[string]bool
	touched []string
	entries int
	bytes   int64
	result  Result
}

func (b *Baseline) newScan(s store.Store) *scan {
	sc := &scan{Baseline: b, seen: map[string]bool{}, dirs: map[string]bool{}, exclude: &matcher{Rules: b.Exclude, scratch: string(s)}}
	for _, r := range b.Rules {
		sc.matchers = append(sc.matchers, &matcher{Rules: r, scratch: string(s)})
	}
	for p := range b.Stamps {
		for p = path.Dir(p); p != "." && !sc.dirs[p]; p = path.Dir(p) {
			sc.dirs[p] = true
		}
	}
	return sc
}

func (sc *scan) close() {
	for _, m := range append(sc.matchers, sc.exclude) {
		m.close()
	}
}

// has reports whether the baseline holds a file, or a directory if p ends in a slash. No rule ignores those.
func (sc *scan) has(p string) bool {
	if dir, ok := strings.CutSuffix(p, "/"); ok {
		return sc.dirs[dir]
	}
	_, known := sc.Stamps[p]
	return known
}

// walk reads dir, whose path in the workspace is prefix ("" or "a/b/").
func (sc *scan) walk(ctx context.Context, dir *os.Root, prefix string) error {
	f, err := dir.Open(".")
	if err != nil {
		return err
	}
	entries, err := f.ReadDir(-1)
	f.Close()
	if err != nil {
		return err
	}
	if sc.entries += len(entries); sc.entries > 2*maxFiles {
		return fmt.Errorf("the workspace has more than %d files and directories", 2*maxFiles)
	}
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })

	var visit, fresh []string // paths, a directory's ending in a slash
	for _, e := range entries {
		p := prefix + e.Name()
		switch {
		case p == ".git" || slices.Contains(sc.Mounted, p):
		case len(p) > maxPathBytes:
			return fmt.Errorf("a path is longer than %d bytes: %s", maxPathBytes, text.Clip(p, 80))
		case store.IsGitDir(e.Name()) || !e.IsDir() && store.ModeOf(e.Type()) == store.Absent:
			sc.result.Special = append(sc.result.Special, p)
		case e.IsDir() && sc.dirs[p]:
			visit = append(visit, p+"/")
		case e.IsDir():
			fresh = append(fresh, p+"/")
		case sc.has(p):
			visit = append(visit, p)
		default:
			fresh = append(fresh, p)
		}
	}
	kept, err := sc.unignored(ctx, prefix, fresh)
	if err != nil {
		return err
	}
	for _, p := range append(visit, kept...) {
		if err := sc.visit(ctx, dir, p, path.Base(p)); err != nil {
			return err
		}
	}
	return nil
}

func (sc *scan) visit(ctx context.Context, dir *os.Root, p, name string) error {
	info, err := dir.Lstat(name)
	if err != nil {
		return err
	}
	if !info.IsDir() {
		sc.seen[p] = true
		if stamp := fsutil.StampOf(info); stamp == sc.Stamps[p] && stamp.Changed < sc.Cutoff {
			return nil
		}
		sc.touched = append(sc.touched, p)
		if sc.bytes += min(info.Size(), maxChangedBytes+1); sc.bytes > maxChangedBytes {
			return fmt.Errorf("with %s, the changed files hold more than %d GiB", text.Name(p), maxChangedBytes>>30)
		}
		return nil
	}
	if info.Mode()&0o500 != 0o500 {
		if err := dir.Chmod(name, 0o700); err != nil {
			return err
		}
	}
	sub, err := dir.OpenRoot(name)
	if err != nil {
		return err
	}
	defer sub.Close()
	return sc.walk(ctx, sub, p)
}

// unignored filters the new paths of one directory, by the rules of the innermost repository and the spec's.
func (sc *scan) unignored(ctx context.Context, prefix string, paths []string) ([]string, error) {
	var own *matcher
	for _, m := range sc.matchers {
		if strings.HasPrefix(prefix, m.Dir) && (own == nil || len(m.Dir) > len(own.Dir)) {
			own = m
		}
	}
	for _, m := range []*matcher{own, sc.exclude} {
		ignored, err := m.ignored(ctx, paths)
		if err != nil {
			return nil, err
		}
		var kept []string
		for i, p := range paths {
			if ignored[i] {
				sc.result.Ignored = append(sc.result.Ignored, p)
			} else {
				kept = append(kept, p)
			}
		}
		paths = kept
	}
	return paths, nil
}
