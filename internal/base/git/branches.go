package git

import (
	"context"
	"os"
	"slices"
	"strings"
)

// AsStored returns g without replacements and grafts, which give a commit other parents than it has.
func (g Git) AsStored() Git {
	return g.WithEnv("GIT_NO_REPLACE_OBJECTS=1", "GIT_GRAFT_FILE="+os.DevNull+"/none")
}

// Branches holds the commit of each local and remote-tracking branch, by the full name of its ref.
type Branches map[string]string

// Branches lists the repository's branches.
func (r Repo) Branches(ctx context.Context) (Branches, error) {
	out, err := r.User().Output(ctx, nil, "for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/remotes")
	all := Branches{}
	for line := range strings.Lines(out) {
		commit, ref, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		all[ref] = commit
	}
	return all, err
}

// Find returns the refs that a name may mean. That is the first that there is of a local branch,
// a remote-tracking branch such as origin/main, and origin's branch. Failing those, it is each other remote's.
func (b Branches) Find(name string) []string {
	for _, ref := range []string{"refs/heads/" + name, "refs/remotes/" + name, "refs/remotes/origin/" + name} {
		if b[ref] != "" {
			return []string{ref}
		}
	}
	var refs []string
	for ref := range b {
		tracking, isRemote := strings.CutPrefix(ref, "refs/remotes/")
		if _, branch, _ := strings.Cut(tracking, "/"); isRemote && branch == name {
			refs = append(refs, ref)
		}
	}
	slices.Sort(refs)
	return refs
}

// DefaultBranch returns the name of the branch that others are merged into, or "" if no branch has a commit.
// Only a clone records which that is. Elsewhere it is one with a usual name, or else the current one.
func (r Repo) DefaultBranch(ctx context.Context) (string, error) {
	all, err := r.Branches(ctx)
	if err != nil {
		return "", err
	}
	// Each of these fails if there is no such thing.
	origins, _ := r.User().Line(ctx, "symbolic-ref", "--quiet", "refs/remotes/origin/HEAD")
	configured, _ := r.User().Line(ctx, "config", "init.defaultBranch")
	current, _ := r.User().Line(ctx, "symbolic-ref", "--quiet", "HEAD")
	for _, name := range []string{
		strings.TrimPrefix(origins, "refs/remotes/origin/"), configured, "main", "master", "trunk",
		strings.TrimPrefix(current, "refs/heads/"),
	} {
		if len(all.Find(name)) == 1 {
			return name, nil
		}
	}
	return "", nil
}
