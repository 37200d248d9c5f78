package workspace

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/base/treepath"
)

// The limits of the ignore files that differ from the baseline's. Past one, none of them keeps anything out.
const (
	maxRuleFileBytes = 1 << 20
	maxRuleBytes     = 16 << 20
	maxRuleFiles     = 10_000

	// Some patterns take git a time that is exponential in their length.
	matchingTimePerPath = time.Millisecond
)

var matchingTime = 10 * time.Second // Tests shorten it.

// An unusableRulesError says why the new rules cannot be applied.
type unusableRulesError struct{ error }

func unusable(format string, args ...any) error {
	return unusableRulesError{fmt.Errorf(format, args...)}
}

// A level is a directory on the way of a scan, with the ignore file that holds there now.
type level struct {
	prefix string // This is "" or "a/b/".
	parent *level // It is nil at the top of a repository.
	repo   *matcher

	complete bool   // The scan sees all that the directory has: no lower layer shows through.
	patterns []byte // This is the text of the ignore file.
	changed  bool   // The patterns are not those of the baseline.
	laid     bool   // The matcher has the patterns.
}

// nearestChange returns the level, at l or above, whose ignore file has changed, or nil.
func (l *level) nearestChange() *level {
	for l != nil && !l.changed {
		l = l.parent
	}
	return l
}

// newRules applies the ignore files as the sandbox has them now. They only add to what the baseline's rules keep out.
// The files are hostile: git gets copies of a bounded size, and a bounded time. A nil *newRules keeps nothing out.
type newRules struct {
	baseline *Baseline
	scratch  string
	tracked  func() (pathSet, error) // No new rule hides these paths. It is called only if one would.

	matchers []*matcher
	files    int
	bytes    int
	timeLeft time.Duration
}

// reset ends a scan, so that another may begin.
func (n *newRules) reset() {
	if n == nil {
		return
	}
	for _, m := range n.matchers {
		m.close()
	}
	n.matchers = nil
	n.files = 0
	n.bytes = 0
}

// enter returns the level for dir, which holds entries. opaque says that it hides the lower layers, if there are any.
func (n *newRules) enter(parent *level, dir *os.Root, prefix string, entries []fs.DirEntry, opaque bool) (*level, error) {
	if n == nil {
		return nil, nil
	}
	l := &level{prefix: prefix, complete: opaque || parent != nil && parent.complete}
	rules := n.baseline.rulesAt(prefix)
	if string(rules.Dir) == prefix {
		l.repo = &matcher{Rules: rules.outer(), scratch: n.scratch}
		n.matchers = append(n.matchers, l.repo)
	} else {
		l.parent = parent
		l.repo = parent.repo
	}
	name := prefix + ignoreFile
	was := rules.Files[treepath.Path(rules.inRepository(name))]
	i, present := slices.BinarySearchFunc(entries, ignoreFile, func(e fs.DirEntry, name string) int {
		return strings.Compare(e.Name(), name)
	})
	deleted := !present && l.complete && n.baseline.Has(name)
	switch {
	case slices.Contains(n.baseline.Mounted, name), !present && !deleted:
		l.patterns = was
	case present && entries[i].Type().IsRegular(): // Git follows no symlink here.
		var err error
		l.patterns, err = readPatterns(dir, name, was)
		if err != nil {
			return nil, err
		}
	}
	l.changed = !bytes.Equal(l.patterns, was)
	if !l.changed {
		return l, nil
	}
	n.files++
	n.bytes += len(l.patterns)
	if n.files > maxRuleFiles || n.bytes > maxRuleBytes {
		return nil, unusable("they are in more than %d files, or hold more than %d MiB", maxRuleFiles, maxRuleBytes>>20)
	}
	return l, nil
}

// readPatterns reads the ignore file of dir, whose path is name. Only the baseline's own text may be over the limit.
func readPatterns(dir *os.Root, name string, was []byte) ([]byte, error) {
	info, err := dir.Lstat(ignoreFile)
	if err != nil {
		return nil, err
	}
	f, err := openRegular(dir, ignoreFile, info)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := fsutil.ReadAll(f, int64(maxRuleFileBytes+2*len(was))) // Each line may have lost a carriage return.
	patterns := fsutil.Text(data)
	if errors.Is(err, fsutil.ErrTooLarge) || len(data) > maxRuleFileBytes && !bytes.Equal(patterns, was) {
		return nil, unusable("%s has more than %d MiB", text.Name(name), maxRuleFileBytes>>20)
	}
	return patterns, err
}

// filter divides the new paths of one directory into those that are recorded and those that are kept out.
func (n *newRules) filter(ctx context.Context, l *level, paths []string) (kept []string, out []KeptOut, err error) {
	if len(paths) == 0 || l.nearestChange() == nil {
		return paths, nil, nil
	}
	sources, err := n.match(ctx, l, paths)
	if err != nil {
		return nil, nil, err
	}
	for i, p := range paths {
		if sources[i] == "" {
			kept = append(kept, p)
			continue
		}
		tracked, err := n.tracked()
		if err != nil {
			return nil, nil, err
		}
		if tracked[treepath.Path(p)] {
			kept = append(kept, p)
			continue
		}
		by := l.blame(sources[i])
		out = append(out, KeptOut{Path: p, By: by.prefix + ignoreFile, NewDir: by.prefix != "" && !n.baseline.Has(by.prefix)})
	}
	return kept, out, nil
}

// blame returns the level to name for a pattern of the file source. If that file is as it was, the pattern
// holds only because a negation has gone, and the nearest change is named.
func (l *level) blame(source string) *level {
	for at := l.nearestChange(); at != nil; at = at.parent.nearestChange() {
		if l.repo.inRepository(at.prefix+ignoreFile) == source {
			return at
		}
	}
	return l.nearestChange()
}

// match returns for each path the file whose pattern ignores it, or "".
func (n *newRules) match(ctx context.Context, l *level, paths []string) ([]string, error) {
	if l.repo.process == nil {
		if err := l.repo.start(ctx); err != nil {
			return nil, err
		}
	}
	// Git reads an ignore file when it is first asked about a path beside or below it.
	for at := l; at != nil && !at.laid; at = at.parent {
		if err := l.repo.lay(l.repo.inRepository(at.prefix+ignoreFile), at.patterns); err != nil {
			return nil, err
		}
		at.laid = true
	}
	n.timeLeft += time.Duration(len(paths)) * matchingTimePerPath
	began := time.Now()
	timer := time.AfterFunc(n.timeLeft, l.repo.kill)
	sources, err := l.repo.sources(paths)
	n.timeLeft -= time.Since(began)
	if !timer.Stop() {
		return nil, unusable("git took too long to apply them in %s", text.Name(path.Clean(l.prefix)+"/"))
	}
	if err != nil && ctx.Err() == nil {
		return nil, unusableRulesError{err}
	}
	return sources, err
}
