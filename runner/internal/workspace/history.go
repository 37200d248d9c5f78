package workspace

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/debug"
	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/internal/base/treepath"
	"github.com/agentspec/agentspec/runner/internal/history"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// A History is what a sandbox got of the user's repository besides the files.
type History struct {
	Head     store.OID       // Head is the user's commit, if there was one.
	Named    []string        // Named holds the further branches as the spec named them.
	Branches history.Refs    // Branches holds their refs.
	Missing  int             // Missing counts the objects that a partial clone lacked.
	Outside  []treepath.Path // Outside holds what a sparse checkout leaves out, in order. A directory ends in a slash.

	// OnDisk gives the blob of a file as it is on disk, by the blob that a filter of the user's stored for it.
	OnDisk map[store.OID]store.OID
}

// Tips returns the commits from which all of the history can be reached.
func (h *History) Tips() []store.OID {
	return (&history.Selection{Head: h.Head, Branches: h.Branches}).Tips()
}

// HistoryHas reports whether any commit that the sandbox got of repo has a file.
func (b *Baseline) HistoryHas(ctx context.Context, repo git.Repo, path string) (bool, error) {
	tips := []store.OID{"HEAD"} // The first release did not record it.
	if b.History != nil {
		tips = b.History.Tips()
	}
	if len(tips) == 0 {
		return false, nil
	}
	args := []string{"rev-list", "-1", "--full-history"}
	for _, tip := range tips {
		args = append(args, string(tip))
	}
	commit, err := repo.User().AsStored().Line(ctx, append(args, "--", ":(literal)"+path)...)
	return commit != "", err
}

// historyTree returns the directory of a store whose .git has the objects of the history.
// It is an overlay's lowest layer. A copy gets a copy of it.
func historyTree(s store.Store) string { return filepath.Join(string(s), "history") }

func historyGitDir(s store.Store) string { return filepath.Join(historyTree(s), ".git") }

// selectHistory returns the refs that the spec grants, or nil if it grants no history.
func selectHistory(ctx context.Context, src Source) (*history.Selection, error) {
	if !src.Spec.History {
		return nil, nil
	}
	if src.Repo.Top != src.Dir {
		const hint = "remove  history  and  branches  or move the spec there"
		return nil, advice.Errorf(hint, "history needs the spec to be at the top of a git repository")
	}
	if src.parent != nil {
		return src.parent.selectHistory(ctx, src)
	}
	if src.Checkout != nil {
		return history.Select(ctx, src.Repo, src.Checkout.revision, store.OID(src.Checkout.Commit), src.Spec.Branches)
	}
	head, err := src.Repo.User().Line(ctx, "rev-parse", "--quiet", "--verify", "HEAD")
	if err != nil && git.Status(err) != 1 { // That is the status before the first commit.
		return nil, err
	}
	return history.Select(ctx, src.Repo, "HEAD", store.OID(head), src.Spec.Branches)
}

// addHistory puts the history's objects in the store, and makes gitDir a repository that has its refs.
// gitDir is a copy's own, or lies in an overlay's upper layer, so no snapshot holds anything of the history.
func (b *Baseline) addHistory(ctx context.Context, src Source, refs *history.Selection, gitDir string, s store.Store) error {
	defer debug.Stage(ctx, "copy the history")()
	format := string(b.manifest.Format)
	objects := historyGitDir(s)
	if err := git.Init(objects, format, "unborn", ""); err != nil {
		return err
	}
	missing, err := refs.Copy(ctx, objects, src.Histories)
	if err != nil {
		return fmt.Errorf("cannot copy the history that workspace.history grants: %w", err)
	}
	start, err := compareWithHead(ctx, src, b.manifest, refs.Head)
	if err != nil {
		return err
	}
	b.History = &History{
		Head: refs.Head, Named: src.Spec.Branches, Branches: refs.Branches,
		Missing: missing, Outside: start.outside(), OnDisk: start.onDisk,
	}
	b.Branch = refs.Branch
	packed := maps.Clone(refs.Tags)
	if refs.Head != "" {
		var conversions store.OID
		b.Tip, conversions, err = start.pack(packDir(objects), refs.Head)
		if err != nil {
			return err
		}
		if conversions != "" {
			packed[conversionsRef] = conversions
		}
	}
	config := start.config()
	if origin, ok := src.Repo.Origin(ctx); ok {
		config += fmt.Sprintf("[remote \"origin\"]\n\turl = %s\n\tfetch = +refs/heads/*:refs/remotes/origin/*\n", origin)
	}
	if missing > 0 {
		config += partialCloneConfig
	}
	if err := initRepository(gitDir, format, b.Branch, config); err != nil {
		return err
	}
	if err := start.write(gitDir); err != nil {
		return err
	}
	return b.writeRefs(gitDir, packed)
}

// With this, git takes a missing object for one that it could fetch. The name shows in its error when that fails.
const partialCloneConfig = "[extensions]\n\tpartialClone = missing-from-the-partial-clone\n"

// writeRefs writes the branches as files, where they hide a snapshot's, and packs the other refs, which may be many.
func (b *Baseline) writeRefs(gitDir string, packed history.Refs) error {
	var lines strings.Builder
	for _, ref := range slices.Sorted(maps.Keys(packed)) {
		fmt.Fprintf(&lines, "%s %s\n", packed[ref], ref)
	}
	if err := os.WriteFile(filepath.Join(gitDir, "packed-refs"), []byte(lines.String()), 0o644); err != nil {
		return err
	}
	for ref, commit := range b.History.Branches {
		if err := setRef(gitDir, ref, commit); err != nil {
			return fmt.Errorf("cannot make %s beside the sandbox's other branches: %w", ref, err)
		}
	}
	if b.Branch == "" {
		return setRef(gitDir, "HEAD", b.Tip)
	}
	return setRef(gitDir, "refs/heads/"+b.Branch, b.Tip)
}

// copyHistory gives a copy's repository objects of its own.
func copyHistory(gitDir string, s store.Store) error {
	if err := copyPacks(gitDir, store.Store(historyGitDir(s))); err != nil {
		return err
	}
	shallow, err := os.ReadFile(filepath.Join(historyGitDir(s), "shallow"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(gitDir, "shallow"), shallow, 0o644)
}

// lendHistory links the history's packs into the scratch store theirs, so that they need not be read from the sandbox.
func (b *Baseline) lendHistory(s, theirs store.Store) error {
	if b.History == nil {
		return nil
	}
	packs, err := store.Store(historyGitDir(s)).Packs()
	if err != nil {
		return err
	}
	for _, pack := range packs {
		if err := os.Link(pack, filepath.Join(packDir(string(theirs)), filepath.Base(pack))); err != nil {
			return err
		}
	}
	return nil
}
