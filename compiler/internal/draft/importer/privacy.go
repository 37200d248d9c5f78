package importer

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strconv"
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
	envFiles      []string          // the private env files, by the number that a reference has
	values        map[string]string // what they set each name to, which is never written
}

func newPrivacy(ctx context.Context, dir string) (*privacy, error) {
	repo, err := git.Discover(ctx, dir)
	p := &privacy{
		top:           repo.Top,
		git:           repo.User(),
		definedIn:     map[string]string{},
		inComposeFile: map[string]string{},
		values:        map[string]string{},
	}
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

// hide returns the reference that stands for a variable of a private env file.
func (p *privacy) hide(file, name, value string) string {
	if !slices.Contains(p.envFiles, file) {
		p.envFiles = append(p.envFiles, file)
	}
	p.definedIn[name] = file
	p.values[name] = value
	return reference{inPrivate, name, strconv.Itoa(slices.Index(p.envFiles, file))}.String()
}

// fileOf returns the private file that sets a reference, or "".
func (p *privacy) fileOf(r reference) string {
	if i, err := strconv.Atoi(r.file); err == nil && i < len(p.envFiles) {
		return p.envFiles[i]
	}
	return p.definedIn[r.name]
}

// hasContent reports whether the workspace's copy has a file below dir, other than one such as .gitkeep.
func (p *privacy) hasContent(ctx context.Context, dir string) bool {
	names, _ := p.git.List(ctx, "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", ":(literal)"+dir)
	return slices.ContainsFunc(names, func(name string) bool { return !strings.HasPrefix(filepath.Base(name), ".") })
}
