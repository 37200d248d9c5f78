package spec

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/internal/access"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/git"
)

// maxLinks is how many symlinks Linux follows in one path. Past them, the path leads nowhere.
const maxLinks = 40

// TrackedPath returns a host path of the spec as every clone sees it: relative to the
// workspace if it was so, and with the symlinks that are part of the repository resolved.
func (s *Spec) TrackedPath(ctx context.Context, path string) string {
	if filepath.IsAbs(path) || strings.HasPrefix(path, "~") {
		return path
	}
	at := s.Workspace
	rest := strings.Split(path, "/")
	for links := 0; len(rest) > 0; {
		next := filepath.Join(at, rest[0])
		rest = rest[1:]
		switch target := s.trackedLink(ctx, next); {
		case target == "" || links == maxLinks:
			at = next
		case filepath.IsAbs(target):
			return strings.Join(append([]string{target}, rest...), "/")
		default:
			links++
			rest = append(strings.Split(target, "/"), rest...)
		}
	}
	relative, _ := filepath.Rel(s.Workspace, at) // both are absolute
	return relative
}

// trackedLink returns where a symlink leads, unless git ignores it or it lies outside the repository.
func (s *Spec) trackedLink(ctx context.Context, path string) string {
	if s.revision != nil {
		return s.revision.Readlink(ctx, path)
	}
	target, err := os.Readlink(path)
	if err != nil {
		return ""
	}
	repo, err := git.Discover(ctx, s.Workspace)
	if err != nil {
		return target // it cannot be told from one of the repository's
	}
	listed, _ := repo.User().List(ctx, "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", ":(literal)"+path)
	if len(listed) == 0 {
		return ""
	}
	return target
}

// Redirected refuses each host path of a spec from a revision that the work tree
// leads elsewhere than the revision does. The work tree may be a stranger's.
func (s *Spec) Redirected(ctx context.Context, home string) (diags diag.List) {
	if s.revision == nil {
		return nil
	}
	check := func(f diag.Field, path string) {
		if link := s.newLink(ctx, Spelled(path, s.Workspace, home), 0); path != "" && link != "" {
			problem := fmt.Sprintf("%q leads through the symlink %s, which %s does not have", path, link, s.revision.Name)
			diags = append(diags, s.Plan.Source.AtValue(f, problem, "remove the symlink"))
		}
	}
	for _, m := range access.AllMounts(s.Plan) {
		check(m.Field.Key("source"), m.Source)
	}
	for _, secret := range s.Plan.AllSecrets() {
		check(secret.Field.Key("from"), secret.From.File)
	}
	return diags
}

// newLink returns a symlink of the work tree, on the way to an absolute path, that the revision lacks.
func (s *Spec) newLink(ctx context.Context, path string, links int) string {
	at := "/"
	rest := strings.Split(path, "/")
	for i := 0; i < len(rest) && links < maxLinks; i++ {
		next := filepath.Join(at, rest[i])
		target, err := os.Readlink(next)
		if err != nil {
			at = next
			continue
		}
		if fsutil.Within(next, s.revision.Top) && s.revision.Readlink(ctx, next) != target {
			return next
		}
		if !filepath.IsAbs(target) {
			target = at + "/" + target
		}
		return s.newLink(ctx, strings.Join(append([]string{target}, rest[i+1:]...), "/"), links+1)
	}
	return ""
}

// findDiversion looks, on the way to the absolute path dir, for a symlink or a nested repository where the revision has
// something else. Such a thing would let the work tree choose which spec is read, or from which repository.
func findDiversion(ctx context.Context, dir, revision string, links int) string {
	for at := dir; at != "/" && links < maxLinks; at = filepath.Dir(at) {
		target, _ := os.Readlink(at)
		if _, err := os.Lstat(filepath.Join(at, ".git")); err != nil && target == "" {
			continue
		}
		parent := fsutil.RealPath(filepath.Dir(at))
		around, err := git.Resolve(ctx, parent, revision)
		if err != nil {
			continue // no repository with that revision holds it
		}
		here := filepath.Join(parent, filepath.Base(at))
		if has, _ := around.Has(ctx, here); !has {
			continue
		}
		if around.Readlink(ctx, here) != target || target == "" && !around.IsSubmodule(ctx, here) {
			return here
		}
		if target == "" {
			continue
		}
		if further := findDiversion(ctx, Spelled(target, parent, ""), revision, links+1); further != "" {
			return further
		}
	}
	return ""
}
