// Package convert has the user's own git turn files into what it stores, and back: by filters, line endings,
// ident, encodings and modes.
//
// The configuration is the user's. The .gitattributes files are those that the caller gives as [Rules]: one
// that is among the files to convert is only content. The user's work tree and index are not touched.
// All paths are from the top of the repository.
package convert

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/base/treepath"
)

// AttributesFile is the name of the files that [Rules] stands for.
const AttributesFile = ".gitattributes"

// batchSize bounds the files that are on the disk at one time.
const batchSize = 2000

// Rules returns the text of the .gitattributes at a path, or "" if there is none.
type Rules func(ctx context.Context, path string) (string, error)

// A Converter converts files by one set of rules.
type Converter struct {
	git             git.Git
	gitDir, scratch string
	filters         map[string]filter
	fileMode        bool // core.fileMode
	symlinks        bool // core.symlinks

	rules Rules
	texts map[string]string // what rules has answered

	readsInput map[string]bool // The filter of each of these paths has been seen to read its input.
}

// An Error says that a file cannot be converted.
type Error struct {
	Path string
	Err  error
}

func (e *Error) Error() string { return fmt.Sprintf("%s: %v", text.Name(e.Path), e.Err) }
func (e *Error) Unwrap() error { return e.Err }

// New returns a converter that has no .gitattributes yet. It writes objects where user does, and its own files below scratch.
func New(ctx context.Context, repo git.Repo, user git.Git, scratch string) (*Converter, error) {
	c := &Converter{gitDir: repo.GitDir, scratch: scratch}
	var err error
	c.filters, err = readFilters(ctx, user)
	if err != nil {
		return nil, err
	}
	c.fileMode, err = user.Bool(ctx, "core.fileMode", true)
	if err != nil {
		return nil, err
	}
	c.symlinks, err = user.Bool(ctx, "core.symlinks", true)
	if err != nil {
		return nil, err
	}
	global, err := user.Line(ctx, "config", "--type=path", "--default=", "--get", "core.attributesFile")
	if err != nil {
		return nil, err
	}
	if global != "" && !filepath.IsAbs(global) { // Git would look for it among the files to convert.
		user = user.WithSetting("core.attributesFile", filepath.Join(repo.Top, global))
	}
	c.git = inWorkTree(user, c.filters, repo.Top)
	return c.By(func(context.Context, string) (string, error) { return "", nil }), nil
}

// By returns a converter like c that has other rules.
func (c *Converter) By(rules Rules) *Converter {
	other := *c
	other.rules = rules
	other.texts = map[string]string{}
	other.readsInput = map[string]bool{}
	return &other
}

// IsAttributesFile reports whether git could read attributes from a path, on a disk that ignores case too.
func IsAttributesFile(p string) bool { return strings.EqualFold(path.Base(p), AttributesFile) }

// A tree is a scratch work tree with an index of its own.
type tree struct {
	git.Git
	dir, top string
}

// newTree returns a work tree that holds only the .gitattributes files that bear on some paths. It must be removed.
func (c *Converter) newTree(ctx context.Context, paths []string) (tree, error) {
	dir, err := os.MkdirTemp(c.scratch, "convert-")
	if err != nil {
		return tree{}, err
	}
	t := tree{dir: dir, top: filepath.Join(dir, "tree")}
	t.Git = c.git.With(c.gitDir, t.top).WithScratchIndex(filepath.Join(dir, "index"))
	if err := c.writeRules(ctx, t, paths); err != nil {
		t.remove()
		return tree{}, err
	}
	return t, nil
}

func (t tree) remove() { _ = os.RemoveAll(t.dir) }

// create makes a new file. The tree holds no symlinks, so no path that has been checked leaves it.
func (t tree) create(p string) (*os.File, error) {
	name := filepath.Join(t.top, p)
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return nil, err
	}
	return os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
}

func (c *Converter) writeRules(ctx context.Context, t tree, paths []string) error {
	if err := os.Mkdir(t.top, 0o700); err != nil {
		return err
	}
	// Where the work tree has no such file git reads the index's, so an empty one hides any that is being converted.
	evenIfEmpty := map[string]bool{}
	for _, p := range paths {
		if err := treepath.Check(p); err != nil {
			return err
		}
		for dir := p; dir != "."; {
			dir = path.Dir(dir)
			name := path.Join(dir, AttributesFile)
			evenIfEmpty[name] = evenIfEmpty[name] || strings.EqualFold(name, p)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(evenIfEmpty)) {
		rules, known := c.texts[name]
		if !known {
			var err error
			if rules, err = c.rules(ctx, name); err != nil {
				return err
			}
			c.texts[name] = rules
		}
		if rules == "" && !evenIfEmpty[name] {
			continue
		}
		file := filepath.Join(t.top, name)
		if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
			return err
		}
		if err := os.WriteFile(file, []byte(rules), 0o600); err != nil {
			return err
		}
	}
	return nil
}

// inBatches calls do for all of the paths, some at a time. Git stops at the first file that
// fails and does not always name it, so a batch that fails is halved until one file is left.
func inBatches(ctx context.Context, paths []string, do func(paths []string) error) error {
	for batch := range slices.Chunk(paths, batchSize) {
		if err := halving(ctx, batch, do); err != nil {
			return err
		}
	}
	return nil
}

func halving(ctx context.Context, paths []string, do func([]string) error) error {
	err := do(paths)
	if err == nil || ctx.Err() != nil {
		return err
	}
	if len(paths) == 1 {
		return &Error{paths[0], err}
	}
	half := len(paths) / 2
	if err := halving(ctx, paths[:half], do); err != nil {
		return err
	}
	return halving(ctx, paths[half:], do)
}

// asInput returns paths as git reads them with -z.
func asInput(paths []string) *strings.Reader {
	return strings.NewReader(strings.Join(paths, "\x00") + "\x00")
}
