package history

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// A layer is a pack with the objects that its tips reach, less those of the layers before it.
type layer struct {
	Tips    []store.OID
	Pack    string // Pack is the name of its files, without their extension.
	Missing int    // Missing counts the objects that a partial clone lacked.
}

// A copier fills a repository of agentspec's own.
type copier struct {
	*Selection
	gitDir  string
	partial bool
	layers  []layer
}

func packDir(gitDir string) string { return filepath.Join(gitDir, "objects", "pack") }

// Copy puts the selection's objects into the empty repository at gitDir, and returns how many of them a partial clone lacks.
// cache is the directory of a pool in which packs are kept for the next copy. It may be empty.
func (s *Selection) Copy(ctx context.Context, gitDir, cache string) (missing int, err error) {
	c := &copier{Selection: s, gitDir: gitDir}
	promisors, _ := s.git().List(ctx, "config", "-z", "--get-regexp", `^(extensions\.partialclone|remote\..*\.promisor)$`) // It fails if there are none.
	c.partial = len(promisors) > 0
	shallow, err := os.ReadFile(filepath.Join(s.repo.CommonDir, "shallow"))
	if err == nil {
		err = os.WriteFile(filepath.Join(gitDir, "shallow"), shallow, 0o644)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return 0, err
	}
	if cache == "" {
		err = c.addCommits(ctx)
	} else {
		err = c.addCommitsThrough(ctx, cache, c.extent(shallow))
	}
	if err != nil {
		return 0, err
	}
	if len(s.annotations) > 0 { // Tags are never cached, so none outlasts its deletion.
		if err := c.addLayer(ctx, s.annotations); err != nil {
			return 0, err
		}
	}
	for _, l := range c.layers {
		missing += l.Missing
	}
	if missing == 0 {
		return 0, nil
	}
	// These files tell git that the gaps are no damage.
	for _, l := range c.layers {
		if err := os.WriteFile(filepath.Join(packDir(gitDir), l.Pack+".promisor"), nil, 0o444); err != nil {
			return 0, err
		}
	}
	return missing, nil
}

// addCommits adds what the layers lack. The further branches get a layer before HEAD's, which outlasts a change of branch.
func (c *copier) addCommits(ctx context.Context) error {
	for _, tips := range [][]store.OID{c.Branches.Objects(), c.Tips()} {
		if c.reaches(ctx, tipsOf(c.layers), tips) {
			continue
		}
		if err := c.addLayer(ctx, tips); err != nil {
			return err
		}
	}
	return nil
}

func tipsOf(layers []layer) (tips []store.OID) {
	for _, l := range layers {
		tips = append(tips, l.Tips...)
	}
	return tips
}

// reaches reports whether each of some commits is sure to be in the history of tips.
func (c *copier) reaches(ctx context.Context, tips, commits []store.OID) bool {
	if !slices.ContainsFunc(commits, func(commit store.OID) bool { return !slices.Contains(tips, commit) }) {
		return true
	}
	if len(tips) == 0 {
		return false
	}
	beyond, err := c.git().Output(ctx, revisions(commits, tips), "rev-list", "--max-count=1", "--stdin")
	return err == nil && beyond == ""
}

// revisions returns the input for which git rev-list walks from wanted, and stops at had.
func revisions(wanted, had []store.OID) io.Reader {
	var lines strings.Builder
	for _, object := range wanted {
		fmt.Fprintf(&lines, "%s\n", object)
	}
	for _, object := range had {
		fmt.Fprintf(&lines, "^%s\n", object)
	}
	return strings.NewReader(lines.String())
}

// addLayer lists the objects and packs them in two steps, since git pack-objects alone cannot pass over a missing tree.
func (c *copier) addLayer(ctx context.Context, tips []store.OID) error {
	list, err := os.CreateTemp(c.gitDir, "objects-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(list.Name())
	defer list.Close()
	missing, err := c.listObjects(ctx, tips, list)
	if err != nil {
		return err
	}
	if _, err := list.Seek(0, io.SeekStart); err != nil {
		return err
	}
	pack := c.git().Command(ctx, "pack-objects", "--quiet", "--stdout", "--delta-base-offset")
	pack.Stdin = list
	var said string
	err = readOutput(pack, func(r io.Reader) (err error) {
		said, err = git.Private(c.gitDir).Output(ctx, r, "index-pack", "--stdin")
		return err
	})
	if err != nil {
		return err
	}
	name := "pack-" + strings.TrimSpace(strings.TrimPrefix(said, "pack"))
	c.layers = append(c.layers, layer{Tips: tips, Pack: name, Missing: missing})
	return nil
}

// listObjects writes a line for each object that tips reach and the layers lack, and counts those that the user lacks too.
func (c *copier) listObjects(ctx context.Context, tips []store.OID, w io.Writer) (missing int, err error) {
	args := []string{"rev-list", "--objects", "--stdin"}
	if c.partial {
		args = append(args, "--missing=print")
	}
	walk := c.git().Command(ctx, args...)
	walk.Stdin = revisions(tips, tipsOf(c.layers))
	out := bufio.NewWriter(w)
	err = readOutput(walk, func(r io.Reader) error {
		lines := bufio.NewScanner(r)
		for lines.Scan() {
			if strings.HasPrefix(lines.Text(), "?") {
				missing++
				continue
			}
			fmt.Fprintln(out, lines.Text())
		}
		if err := lines.Err(); err != nil {
			return err
		}
		return out.Flush()
	})
	return missing, err
}

// readOutput runs p while read takes what it prints.
func readOutput(p *git.Process, read func(io.Reader) error) error {
	output, err := p.StdoutPipe()
	if err != nil {
		return err
	}
	if err := p.Start(); err != nil {
		return p.Explain(err)
	}
	readErr := read(output)
	closeErr := output.Close()
	return errors.Join(p.Explain(p.Wait()), readErr, closeErr)
}
