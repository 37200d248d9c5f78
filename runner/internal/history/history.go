// Package history takes from the user's repository the commits, branches and tags that a spec grants, and nothing else.
//
// [Select] reads the refs, anew for each run, and [Selection.Copy] copies the objects that they reach.
// The user's repository is only read. What a partial clone lacks stays missing.
package history

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/runner/internal/store"
)

const (
	localPrefix  = "refs/heads/"
	remotePrefix = "refs/remotes/"
)

// Refs holds the object of each ref, by its full name.
type Refs map[string]store.OID

// Objects returns what the refs point to, in order and each once.
func (r Refs) Objects() []store.OID { return slices.Compact(slices.Sorted(maps.Values(r))) }

// A Selection is the refs that a sandbox gets.
type Selection struct {
	Head     store.OID // Head is empty if the current branch has no commit yet.
	Branch   string    // Branch is the current branch. It is empty if HEAD is detached.
	Branches Refs      // These are the further branches.
	Tags     Refs

	annotations []store.OID // These are the objects of the tags that have one.
	repo        git.Repo
}

func (s *Selection) git() git.Git { return s.repo.User().AsStored() }

// Select finds the history of a revision, and of the branches that are named.
// commit is what the revision resolves to, or is empty before the first commit.
func Select(ctx context.Context, repo git.Repo, revision string, commit store.OID, branches []string) (*Selection, error) {
	s := &Selection{Head: commit, Branches: Refs{}, Tags: Refs{}, repo: repo}
	args := []string{"rev-parse", "--verify", "--quiet", "--symbolic-full-name", "--end-of-options", revision}
	if revision == "HEAD" {
		args = []string{"symbolic-ref", "--quiet", "HEAD"} // This also knows a branch that has no commit.
	}
	ref, _ := s.git().Line(ctx, args...) // It fails if the revision is no branch.
	if name, isLocal := strings.CutPrefix(ref, localPrefix); isLocal {
		s.Branch = name
	}
	if err := s.addBranches(ctx, branches); err != nil {
		return nil, err
	}
	return s, s.addTags(ctx)
}

func (s *Selection) addBranches(ctx context.Context, names []string) error {
	if len(names) == 0 {
		return nil
	}
	all, err := s.repo.Branches(ctx)
	if err != nil {
		return err
	}
	for _, name := range names {
		if name == s.Branch {
			continue
		}
		refs := all.Find(name)
		if len(refs) == 0 {
			bare := strings.TrimPrefix(name, "origin/")
			fetch := "git fetch origin " + text.Shell(bare+":"+remotePrefix+"origin/"+bare)
			return advice.Errorf("remove it from the spec, or get it with  "+fetch,
				"workspace.branches names %q, and this repository has no such branch, of its own or of a remote", name)
		}
		if len(refs) > 1 {
			return advice.Errorf("choose one with  git branch "+text.Shell(name)+" "+text.Shell(refs[0]),
				"workspace.branches names %q, which several remotes have: %s", name, text.Some(refs))
		}
		commit := store.OID(all[refs[0]])
		s.Branches[refs[0]] = commit
		if refs[0] != remotePrefix+name { // A remote's branch is also to be found by the name in the spec.
			s.Branches[localPrefix+name] = commit
		}
	}
	return nil
}

// Pin puts some of the branches where they once were, and takes the tags of that history.
func (s *Selection) Pin(ctx context.Context, branches Refs) error {
	maps.Copy(s.Branches, branches)
	s.Tags = Refs{}
	s.annotations = nil
	return s.addTags(ctx)
}

// addTags finds the tags of the commits that the selection has. A tag of a tree or of a blob is never among them.
func (s *Selection) addTags(ctx context.Context) error {
	tips := s.Tips()
	if len(tips) == 0 {
		return nil
	}
	args := []string{"for-each-ref", "--format=%(objecttype) %(objectname) %(refname)"}
	for _, tip := range tips {
		args = append(args, "--merged="+string(tip))
	}
	out, err := s.git().Output(ctx, nil, append(args, "refs/tags")...)
	for line := range strings.Lines(out) {
		kind, rest, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		object, ref, _ := strings.Cut(rest, " ")
		s.Tags[ref] = store.OID(object)
		if kind == "tag" {
			s.annotations = append(s.annotations, store.OID(object))
		}
	}
	return err
}

// Tips returns the commits from which all of the selection's can be reached.
func (s *Selection) Tips() []store.OID {
	tips := s.Branches.Objects()
	if s.Head != "" {
		tips = append(tips, s.Head)
	}
	return tips
}
