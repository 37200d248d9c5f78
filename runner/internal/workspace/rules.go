package workspace

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/internal/base/treepath"
)

// Rules are one repository's ignore rules as they stood at the baseline.
// They hold for the whole run: the agent cannot bring a file back by removing or negating one.
type Rules struct {
	Dir        treepath.Path        // The rules apply to this directory of the workspace: "" or "sub/module/".
	Prefix     treepath.Path        // Prefix is the path of Dir within its repository: "" or "services/api/".
	Files      treepath.Map[[]byte] // Files holds each .gitignore, by its path in the repository.
	Global     []byte               // Global holds the text of core.excludesFile, and then that of info/exclude.
	IgnoreCase bool
}

// inRepository returns the path within the repository for a path of the workspace.
func (r Rules) inRepository(p string) string {
	return string(r.Prefix) + strings.TrimPrefix(p, string(r.Dir))
}

// outer returns the rules without the ignore files that lie in the workspace.
func (r Rules) outer() Rules {
	files := map[treepath.Path][]byte{}
	for name, data := range r.Files {
		if !strings.HasPrefix(string(name), string(r.Prefix)) {
			files[name] = data
		}
	}
	r.Files = files
	return r
}

// rulesAt returns the rules of the innermost repository that holds a path.
func (b *Baseline) rulesAt(p string) Rules {
	var own Rules
	for _, r := range b.Rules {
		if strings.HasPrefix(p, string(r.Dir)) && len(r.Dir) >= len(own.Dir) {
			own = r
		}
	}
	return own
}

// A matcher asks the real git about Rules, laid out in a scratch directory.
type matcher struct {
	Rules
	scratch string // The scratch directory is made within this one.

	tree    string
	process *git.Process // Git is started on first use.
	in      io.WriteCloser
	out     *bufio.Reader
}

func (m *matcher) start(ctx context.Context) (err error) {
	m.tree, err = os.MkdirTemp(m.scratch, "rules-")
	if err != nil {
		return err
	}
	gitDir := filepath.Join(m.tree, ".git")
	if err := git.Init(gitDir, "sha1", "unborn", "\tignoreCase = "+strconv.FormatBool(m.IgnoreCase)+"\n"); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(gitDir, "info", "exclude"), m.Global, 0o600); err != nil {
		return err
	}
	for name, data := range m.Files {
		if err := m.lay(string(name), data); err != nil {
			return err
		}
	}
	g := git.Private(gitDir).With(gitDir, m.tree)
	p := g.Command(ctx, "check-ignore", "--no-index", "--stdin", "-z", "--verbose", "--non-matching")
	in, err := p.StdinPipe()
	if err != nil {
		return err
	}
	out, err := p.StdoutPipe()
	if err != nil {
		return err
	}
	if err := p.Start(); err != nil {
		return p.Explain(err)
	}
	m.process = p
	m.in = in
	m.out = bufio.NewReader(out)
	return nil
}

// lay writes an ignore file, whose path in the repository is name.
func (m *matcher) lay(name string, patterns []byte) error {
	if len(patterns) == 0 {
		return nil
	}
	tree, err := os.OpenRoot(m.tree) // The whole path could be too long for the system.
	if err != nil {
		return err
	}
	defer tree.Close()
	if err := tree.MkdirAll(path.Dir(name), 0o700); err != nil {
		return err
	}
	return tree.WriteFile(name, patterns, 0o600)
}

func (m *matcher) kill() { _ = m.process.Process.Kill() }

func (m *matcher) close() {
	if m.process != nil {
		m.kill()
		_ = m.process.Wait()
	}
	if m.tree != "" {
		_ = fsutil.RemoveAll(m.tree)
	}
}

// ignored reports for each path of the workspace whether the rules ignore it. The path of a directory ends in a slash.
func (m *matcher) ignored(ctx context.Context, paths []string) ([]bool, error) {
	answers := make([]bool, len(paths))
	if len(paths) == 0 || len(m.Files)+len(m.Global) == 0 {
		return answers, nil
	}
	if m.process == nil {
		if err := m.start(ctx); err != nil {
			return nil, err
		}
	}
	sources, err := m.sources(paths)
	for i, source := range sources {
		answers[i] = source != ""
	}
	return answers, err
}

// sources returns for each path the ignore file whose pattern ignores it, or "". Git must have been started.
func (m *matcher) sources(paths []string) ([]string, error) {
	answers := make([]string, len(paths))
	var query strings.Builder
	for _, p := range paths {
		p = m.inRepository(p)
		if strings.HasSuffix(p, "/") {
			// git looks at the disk to tell a directory. If this fails, it takes
			// one for a file, and the files within are judged one by one.
			_ = os.MkdirAll(filepath.Join(m.tree, p), 0o700)
		}
		query.WriteString("./" + path.Clean(p) + "\x00") // "./" keeps a leading colon from being pathspec magic.
	}
	go func() { _, _ = io.WriteString(m.in, query.String()) }()
	for i := range answers {
		var fields [4]string // Git prints the source, the line, the pattern and the path.
		for j := range fields {
			var err error
			fields[j], err = m.out.ReadString(0)
			if err != nil {
				return nil, fmt.Errorf("cannot apply the ignore rules: %w", errors.Join(m.process.Explain(m.process.Wait()), err))
			}
		}
		if fields[2] != "\x00" && fields[2][0] != '!' {
			answers[i] = strings.TrimSuffix(fields[0], "\x00")
		}
	}
	return answers, nil
}
