package importer

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/git"
)

// privacy knows which files are the user's own, and so must not be quoted in a spec that others will read.
type privacy struct {
	top           string // the top directory of the repository, or else of the project
	git           git.Git
	scratch       string            // an empty repository, by which git applies .gitignore outside any
	definedIn     map[string]string // the private file that sets each name
	inComposeFile map[string]string // likewise, for what a private Compose file sets in some service
}

func newPrivacy(ctx context.Context, dir string) (*privacy, error) {
	repo, err := git.Discover(ctx, dir)
	p := &privacy{top: repo.Top, git: repo.User(), definedIn: map[string]string{}, inComposeFile: map[string]string{}}
	if err != nil || repo.Top != "" {
		return p, err
	}
	p.scratch, err = os.MkdirTemp("", "agentspec-import-")
	if err != nil {
		return nil, err
	}
	p.widen(dir)
	return p, git.Init(p.scratch, repo.ObjectFormat, "main", "")
}

// widen makes dir the top of a project that is in no repository.
func (p *privacy) widen(dir string) {
	if p.scratch != "" {
		p.top = dir
		p.git = p.git.With(p.scratch, dir)
	}
}

func (p *privacy) close() { os.RemoveAll(p.scratch) }

// private reports whether a path, or what it leads to, is ignored or is no part of the project. If git cannot tell, it is.
func (p *privacy) private(ctx context.Context, file string) bool {
	names := slices.Compact([]string{file, fsutil.RealPath(file)})
	return slices.ContainsFunc(names, func(name string) bool { return p.ignored(ctx, name) })
}

// ignored is [privacy.private] for the path alone, wherever it leads.
func (p *privacy) ignored(ctx context.Context, file string) bool {
	rel, err := filepath.Rel(p.top, file)
	if err != nil || !filepath.IsLocal(rel) || slices.Contains(strings.Split(rel, "/"), ".git") {
		return true
	}
	_, err = p.git.Output(ctx, strings.NewReader("./"+rel+"\x00"), "check-ignore", "--stdin", "-z")
	return git.Status(err) != 1
}

// untracked reports whether a file of a repository has yet to be added to it.
func (p *privacy) untracked(ctx context.Context, file string) bool {
	if p.scratch != "" {
		return false
	}
	names, _ := p.git.List(ctx, "ls-files", "-z", "--", ":(literal)"+fsutil.RealPath(file))
	return len(names) == 0
}
