package project

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/project/internal/outdir"
)

// maxCandidates bounds the CUE files that are compiled to see whether they are specs.
const maxCandidates = 1000

// A foundSpec is one that the work tree or a revision has.
type foundSpec struct {
	path    string // from the current directory
	nearest bool   // It is the one that a run would take.
}

// FindAll lists the specs whose artifacts belong in the repository that holds the current directory:
// each agent.cue, and each other spec that has been built. Their paths start at that directory.
func FindAll(ctx context.Context, o Options) (paths []string, err error) {
	specs, err := findAll(ctx, "HEAD", o)
	for _, spec := range specs {
		if exists(spec.path) && (filepath.Base(spec.path) == compiler.SpecName || isBuilt(spec.path)) {
			paths = append(paths, spec.path)
		}
	}
	return paths, err
}

// findAll lists the specs of the current directory's repository. Any file can be one, so a CUE file counts if it compiles on either side.
// An agent.cue counts even if it does not, unless it is unchanged and no run here would take it.
func findAll(ctx context.Context, base string, o Options) (specs []foundSpec, err error) {
	here, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	here = fsutil.RealPath(here)
	rev, err := git.Resolve(ctx, here, base)
	if err != nil {
		return nil, err
	}
	nearest, err := nearestAt(ctx, rev, here, exists)
	if err != nil {
		return nil, err
	}
	changed, err := rev.Differences(ctx)
	if err != nil {
		return nil, err
	}
	candidates, err := candidateSpecs(ctx, rev.Repo, changed)
	if err != nil {
		return nil, err
	}
	add := func(path string) {
		name, _ := filepath.Rel(here, path) // Both are absolute.
		specs = append(specs, foundSpec{name, path == nearest})
	}
	if nearest != "" {
		add(nearest)
	}
	for _, path := range candidates {
		isChangedSpec := filepath.Base(path) == compiler.SpecName && slices.Contains(changed, path)
		if path != nearest && (isChangedSpec || compiles(ctx, path, "", o) || compiles(ctx, path, base, o)) {
			add(path)
		}
	}
	return specs, nil
}

func isBuilt(spec string) bool {
	return len(outdir.Beside(filepath.Dir(spec), filepath.Base(spec)).Built()) > 0
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// candidateSpecs lists the CUE files that have changed, and those that look like a spec, whose other files may have.
func candidateSpecs(ctx context.Context, repo git.Repo, changed []string) ([]string, error) {
	tracked, err := repo.User().In(repo.Top).List(ctx, "ls-files", "-z", "--", "*.cue")
	if err != nil {
		return nil, err
	}
	candidates := slices.DeleteFunc(slices.Clone(changed), func(path string) bool { return filepath.Ext(path) != ".cue" })
	for _, name := range tracked {
		if path := filepath.Join(repo.Top, name); looksLikeSpec(path, changed) {
			candidates = append(candidates, path)
		}
	}
	candidates = slices.Compact(slices.Sorted(slices.Values(candidates)))
	if len(candidates) > maxCandidates {
		return nil, advice.Errorf("name one spec at a time", "more than %d CUE files could be specs", maxCandidates)
	}
	return candidates, nil
}

var imageField = regexp.MustCompile(`(?m)^image:`)

func looksLikeSpec(path string, changed []string) bool {
	lock := strings.TrimSuffix(path, ".cue") + ".lock"
	if filepath.Base(path) == compiler.SpecName || exists(lock) || slices.Contains(changed, lock) || isBuilt(path) {
		return true
	}
	data, _ := fsutil.ReadRegular(path, 1<<20) // What cannot be read is no spec.
	return imageField.Match(fsutil.DecodeText(data))
}

func compiles(ctx context.Context, path, revision string, o Options) bool {
	spec, _, _ := compiler.Open(ctx, path, compiler.Options{Revision: revision, Root: o.Root})
	return spec != nil
}
