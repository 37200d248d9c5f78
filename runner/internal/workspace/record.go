package workspace

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/base/treepath"
	"github.com/agentspec/agentspec/runner/internal/store"
	"github.com/agentspec/agentspec/runner/internal/volume"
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
	Ignored []string // These paths are new, and the baseline's rules ignore them.
	Special []string // These are sockets, named pipes and nested .git directories, which are not recorded.

	KeptOut     []KeptOut // These paths are new, and rules that the baseline lacks ignore them.
	UnusedRules error     // UnusedRules says why those rules kept nothing out, if they could not be applied.

	// Commits is [Baseline.Commits] for the same directory. It does its work once.
	Commits func() ([]Commit, error)
}

// Record commits the state of dir to the store. live says that the sandbox is still running.
// No new ignore rule hides a file of the baseline, of the agent's HEAD, or of one of the store's commits in given.
//
// The directory is hostile: no symlink in it is followed, and nothing in it is given to git but the bytes of its files.
func (b *Baseline) Record(
	ctx context.Context, dir volume.Dir, s store.Store, live bool, given ...store.OID,
) (r Result, err error) {
	if info, err := os.Lstat(dir.Top()); err != nil || !info.IsDir() {
		return r, errors.Join(err, errors.New("the workspace itself is gone"))
	}
	if !live {
		if err := os.Chmod(dir.Top(), 0o755); err != nil {
			return r, err
		}
	}
	commits := sync.OnceValues(func() ([]Commit, error) { return b.Commits(ctx, dir, s) })
	tracked := sync.OnceValues(func() (pathSet, error) { return b.tracked(ctx, dir, s, given, commits) })
	rules := &newRules{baseline: b, scratch: string(s), tracked: tracked, timeLeft: matchingTime}
	r, err = b.recordSettled(ctx, dir, s, live, rules)
	if cause, ok := errors.AsType[unusableRulesError](err); ok {
		r, err = b.recordSettled(ctx, dir, s, live, nil)
		r.UnusedRules = cause
	}
	r.Commits = commits
	return r, err
}

// recordSettled tries again if a file changes while it is read.
func (b *Baseline) recordSettled(
	ctx context.Context, dir volume.Dir, s store.Store, live bool, rules *newRules,
) (r Result, err error) {
	for range attempts {
		r, err = b.record(ctx, dir, s, live, rules)
		fileChanged := errors.Is(err, fs.ErrNotExist) || errors.Is(err, io.EOF) || errors.Is(err, fsutil.ErrNotRegular)
		if !live || !fileChanged {
			break
		}
	}
	return r, err
}

func (b *Baseline) record(ctx context.Context, dir volume.Dir, s store.Store, live bool, rules *newRules) (Result, error) {
	root, err := os.OpenRoot(dir.Top())
	if err != nil {
		return Result{}, err
	}
	defer root.Close()
	sc := b.newScan(s)
	defer sc.close()
	sc.newRules = rules
	defer rules.reset()
	sc.live = live
	sc.layered = dir.Layered()
	if !sc.layered {
		sc.replaced = []string{""}
	}
	if err := sc.walk(ctx, nil, root, ""); err != nil {
		return Result{}, err
	}
	deleted := sc.deleted()
	sc.result.Commit = b.Commit
	if len(deleted)+len(sc.touched) == 0 {
		return sc.result, nil
	}
	sc.result.Commit, err = s.Commit(ctx, b.Commit, func(w store.Writer) error {
		for _, p := range deleted {
			w.Set(p, store.Entry{})
		}
		for _, p := range sc.touched {
			if e, known := b.assumed[p]; known {
				w.Set(p, e)
			} else if err := put(w, root, p); err != nil {
				return err
			}
		}
		return nil
	})
	return sc.result, err
}

// A scan finds the files of a copy, or of an upper layer, that may differ from its baseline.
type scan struct {
	*Baseline
	matchers      map[treepath.Path]*matcher // Each repository has one, under its directory.
	exclude       *matcher
	newRules      *newRules
	live, layered bool

	// Of these files and directories, nothing is left but what the scan has seen. A directory ends in a slash.
	replaced []string
	seen     map[string]bool
	touched  []string
	entries  int
	counted  int // This many entries were read in directories that are kept out.
	bytes    int64
	result   Result
}

func (b *Baseline) newScan(s store.Store) *scan {
	sc := &scan{Baseline: b, seen: map[string]bool{}, exclude: &matcher{Rules: b.Exclude, scratch: string(s)}}
	sc.matchers = map[treepath.Path]*matcher{}
	for _, r := range b.Rules {
		sc.matchers[r.Dir] = &matcher{Rules: r, scratch: string(s)}
	}
	return sc
}

func (sc *scan) deleted() (paths []string) {
	for _, p := range sc.replaced {
		files := []file{{path: p}}
		if p == "" || strings.HasSuffix(p, "/") {
			files = sc.manifest.below(p)
		}
		for i := range files {
			path := files[i].path
			if !sc.seen[path] && !slices.ContainsFunc(sc.Mounted, func(mount string) bool { return fsutil.Within(path, mount) }) {
				paths = append(paths, path)
				sc.seen[path] = true
			}
		}
	}
	return paths
}

func (sc *scan) close() {
	sc.exclude.close()
	for _, m := range sc.matchers {
		m.close()
	}
}

// has reports whether the baseline holds a file, or a directory if p ends in a slash. No rule ignores those.
func (sc *scan) has(p string) bool { return sc.manifest.has(p) || sc.Synced[treepath.Path(p)] }

// walk reads dir, whose path in the workspace is prefix ("" or "a/b/").
func (sc *scan) walk(ctx context.Context, parent *level, dir *os.Root, prefix string) error {
	f, err := dir.Open(".")
	if err != nil {
		return err
	}
	entries, err := f.ReadDir(2*maxFiles + 1)
	opaque := sc.layered && volume.Opaque(f)
	if opaque {
		sc.replaced = append(sc.replaced, prefix)
	}
	f.Close()
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	sc.entries += len(entries)
	if sc.entries > 2*maxFiles {
		return fmt.Errorf("the workspace has more than %d files and directories", 2*maxFiles)
	}
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })

	var visit, fresh []string // The path of a directory ends in a slash.
	for _, e := range entries {
		p := prefix + e.Name()
		if !sc.layered && sc.hasItsStamp(p, e) {
			sc.seen[p] = true
			continue
		}
		if sc.layered && sc.has(p) {
			sc.replaced = append(sc.replaced, p)
		} else if sc.layered && !e.IsDir() && sc.has(p+"/") {
			sc.replaced = append(sc.replaced, p+"/")
		}
		switch {
		case p == ".git" || slices.Contains(sc.Mounted, p) || sc.layered && volume.IsWhiteout(e.Type()):
		case len(p) > maxPathBytes:
			return fmt.Errorf("a path is longer than %d bytes: %s", maxPathBytes, text.Clip(p, 80))
		case treepath.IsGitDir(e.Name()) || !e.IsDir() && store.ModeOf(e.Type()) == store.Absent:
			sc.result.Special = append(sc.result.Special, p)
		case e.IsDir() && sc.has(p+"/"):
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
	here, err := sc.newRules.enter(parent, dir, prefix, entries, opaque || !sc.layered)
	if err != nil {
		return err
	}
	kept, out, err := sc.newRules.filter(ctx, here, kept)
	if err != nil {
		return err
	}
	for _, k := range out {
		sc.keepOut(dir, k)
	}
	for _, p := range append(visit, kept...) {
		if err := sc.visit(ctx, here, dir, p, path.Base(p)); err != nil {
			return err
		}
	}
	return nil
}

// hasItsStamp reports whether the metadata that came with an entry proves that it is a file of the baseline, unchanged.
// That settles nearly all of a copy.
func (sc *scan) hasItsStamp(p string, e fs.DirEntry) bool {
	i, known := sc.manifest.search(p)
	if !known || e.IsDir() {
		return false
	}
	info, err := e.Info()
	if err != nil {
		return false
	}
	stamp := fsutil.StampOf(info)
	return stamp == sc.manifest.files[i].stamp && stamp.Changed < sc.Cutoff
}

func (sc *scan) visit(ctx context.Context, here *level, dir *os.Root, p, name string) error {
	info, err := dir.Lstat(name)
	if sc.live && errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	if !info.IsDir() {
		sc.seen[p] = true
		stamp := fsutil.StampOf(info)
		if i, known := sc.manifest.search(p); known && stamp == sc.manifest.files[i].stamp {
			if stamp.Changed < sc.Cutoff || sc.unchanged(dir, name, info, &sc.manifest.files[i]) {
				return nil
			}
		}
		sc.touched = append(sc.touched, p)
		sc.bytes += min(info.Size(), maxChangedBytes+1)
		if sc.bytes > maxChangedBytes {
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
	return sc.walk(ctx, here, sub, p)
}

// unchanged compares the content of a file that was copied too late for its stamp to prove anything.
// So most runs that change nothing need no commit.
func (sc *scan) unchanged(dir *os.Root, name string, info fs.FileInfo, was *file) bool {
	if !info.Mode().IsRegular() || !was.mode.IsRegular() || info.Mode()&0o100 != was.mode&0o100 {
		return false
	}
	f, err := dir.OpenFile(name, fsutil.NoFollow, 0)
	if err != nil {
		return false
	}
	defer f.Close()
	id, err := sc.manifest.Format.Hash(info.Size(), f)
	return err == nil && id == was.blob.ID
}

// unignored filters the new paths of one directory, by the rules of the innermost repository and the spec's.
func (sc *scan) unignored(ctx context.Context, prefix string, paths []string) ([]string, error) {
	paths = slices.DeleteFunc(slices.Clone(paths), sc.isIncluded)
	own := sc.matchers[sc.rulesAt(prefix).Dir]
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

// put stores the file or symlink at p.
func put(w store.Writer, root *os.Root, p string) error {
	info, err := root.Lstat(p)
	if err != nil {
		return err
	}
	mode := store.ModeOf(info.Mode())
	if mode == store.Symlink {
		target, err := root.Readlink(p)
		if err != nil {
			return err
		}
		return w.Put(p, mode, int64(len(target)), strings.NewReader(target))
	}
	f, err := openRegular(root, p, info)
	if err != nil {
		return err
	}
	defer f.Close()
	return w.Put(p, mode, info.Size(), f)
}

// openRegular opens the file at p, which info describes, and first makes it readable if it is not.
func openRegular(root *os.Root, p string, info fs.FileInfo) (*os.File, error) {
	if !info.Mode().IsRegular() {
		return nil, &fs.PathError{Op: "read", Path: p, Err: fsutil.ErrNotRegular}
	}
	if info.Mode()&0o400 == 0 {
		if err := root.Chmod(p, info.Mode()|0o400); err != nil {
			return nil, err
		}
	}
	return root.OpenFile(p, fsutil.NoFollow, 0)
}
