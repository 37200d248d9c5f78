package workspace

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/agentspec/agentspec/internal/advice"
	"github.com/agentspec/agentspec/internal/fsutil"
	"github.com/agentspec/agentspec/internal/git"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// The owner in the index differs inside the sandbox, so only times and sizes are compared.
const repositoryConfig = `	checkStat = minimal
	trustCtime = false
[user]
	name = agent
	email = agent@sandbox.invalid
[gc]
	auto = 0
`

// The baseline holds files as they are on disk. Converting them would make all look modified.
const repositoryAttributes = "* -text -filter -ident -working-tree-encoding\n"

// makeRepository gives the copy a .git of its own. This is the last time that the host runs git on it.
func makeRepository(ctx context.Context, src Source, dir string, s store.Store, baseline store.OID) error {
	gitDir, branch, tip := filepath.Join(dir, ".git"), "main", string(baseline)
	if src.Spec.History {
		if src.Repo.Top != src.Dir {
			return advice.Errorf("remove  history: true  or move the spec there", "history needs the spec to be at the top of a git repository")
		}
		if name, err := git.User(src.Dir).Line(ctx, "symbolic-ref", "--quiet", "--short", "HEAD"); err == nil {
			branch = name
		}
	}
	packs, err := s.Packs()
	errs := []error{err,
		git.Init(gitDir, src.Repo.ObjectFormat, branch, repositoryConfig),
		os.WriteFile(filepath.Join(gitDir, "info", "attributes"), []byte(repositoryAttributes), 0o644),
	}
	for _, pack := range packs {
		errs = append(errs, fsutil.CopyFile(filepath.Join(gitDir, "objects", "pack", filepath.Base(pack)), pack, 0o444))
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	g := git.Private(gitDir).With(gitDir, dir)
	if src.Spec.History {
		if tip, err = addHistory(ctx, src, g, gitDir, tip); err != nil {
			return err
		}
	}
	ref := filepath.Join(gitDir, "refs", "heads", branch)
	if err := errors.Join(os.MkdirAll(filepath.Dir(ref), 0o755), os.WriteFile(ref, []byte(tip+"\n"), 0o644)); err != nil {
		return err
	}
	_, err = g.Line(ctx, "reset", "--quiet", "--mixed") // writes the index
	return err
}

// addHistory copies the objects that HEAD reaches, and nothing else of the
// user's repository. It returns HEAD, or a commit on top of it that holds the baseline.
func addHistory(ctx context.Context, src Source, g git.Git, gitDir, baseline string) (string, error) {
	user := git.User(src.Dir)
	head, err := user.Line(ctx, "rev-parse", "--quiet", "--verify", "HEAD")
	if git.Status(err) == 1 {
		return baseline, nil // no commits yet
	} else if err != nil {
		return "", err
	}
	if err := fsutil.CopyFile(filepath.Join(gitDir, "shallow"), filepath.Join(src.Repo.CommonDir, "shallow"), 0o644); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	pack := user.Command(ctx, "pack-objects", "--quiet", "--revs", "--stdout", "--delta-base-offset")
	pack.Stdin = strings.NewReader(head + "\n")
	stream, err := pack.StdoutPipe()
	if err != nil {
		return "", err
	}
	if err := pack.Start(); err != nil {
		return "", pack.Explain(err)
	}
	_, err = g.Output(ctx, stream, "index-pack", "--stdin")
	if err := errors.Join(err, stream.Close(), pack.Explain(pack.Wait())); err != nil {
		return "", err
	}
	if _, err := g.Line(ctx, "diff-tree", "--quiet", head, baseline); git.Status(err) != 1 {
		return head, err
	}
	return g.Line(ctx, "commit-tree", "-p", head, "-m", "Uncommitted changes at the start of the run", baseline+"^{tree}")
}
