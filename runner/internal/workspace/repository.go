package workspace

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// The owner in the index differs inside the sandbox, so only times and sizes are compared.
const repositoryConfig = `	checkStat = minimal
	trustCtime = false
[gc]
	auto = 0
`

// The baseline holds files as they are on disk. Converting them would make all look modified.
const repositoryAttributes = "* -text -filter -ident -working-tree-encoding\n"

const defaultBranch = "main"

func packDir(gitDir string) string { return filepath.Join(gitDir, "objects", "pack") }

func branchOf(ctx context.Context, src Source) (string, error) {
	if !src.Spec.History {
		return defaultBranch, nil
	}
	if src.Repo.Top != src.Dir {
		const hint = "remove  history: true  or move the spec there"
		return "", advice.Errorf(hint, "history needs the spec to be at the top of a git repository")
	}
	name, _ := src.Repo.User().Line(ctx, "symbolic-ref", "--quiet", "--short", "HEAD") // HEAD may be detached.
	return cmp.Or(name, defaultBranch), nil
}

// initRepository gives the sandbox a .git of its own.
func initRepository(gitDir, format, branch string) error {
	if err := git.Init(gitDir, format, branch, repositoryConfig); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(gitDir, "info", "attributes"), []byte(repositoryAttributes), 0o644)
}

func setBranch(gitDir, branch string, tip store.OID) error {
	ref := filepath.Join(gitDir, "refs", "heads", branch)
	if err := os.MkdirAll(filepath.Dir(ref), 0o755); err != nil {
		return err
	}
	return os.WriteFile(ref, []byte(tip+"\n"), 0o644)
}

// addHistory copies the objects that HEAD reaches, and nothing else of the
// user's repository. It returns HEAD, or a commit on top of it that holds the baseline.
func addHistory(ctx context.Context, src Source, gitDir string, baseline store.OID) (store.OID, error) {
	user := src.Repo.User()
	g := git.Private(gitDir)
	revision := "HEAD"
	if src.Checkout != nil {
		revision = src.Checkout.Commit
	}
	head, err := user.Line(ctx, "rev-parse", "--quiet", "--verify", revision)
	if git.Status(err) == 1 {
		return baseline, nil // The repository has no commits yet.
	}
	if err != nil {
		return "", err
	}
	err = fsutil.CopyFile(filepath.Join(gitDir, "shallow"), filepath.Join(src.Repo.CommonDir, "shallow"), 0o644)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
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
	if _, err := g.Line(ctx, "diff-tree", "--quiet", head, string(baseline)); git.Status(err) != 1 {
		return store.OID(head), err
	}
	const message = "Uncommitted changes at the start of the run"
	tip, err := g.Line(ctx, "commit-tree", "-p", head, "-m", message, string(baseline)+"^{tree}")
	return store.OID(tip), err
}
