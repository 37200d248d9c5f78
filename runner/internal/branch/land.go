package branch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/runner/internal/convert"
	"github.com/agentspec/agentspec/runner/internal/state"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// Land writes the commits of a round that has been built, moves the branch, and saves the run's record.
// A round with no commits makes no branch.
func (r *Round) Land(ctx context.Context) error {
	if len(r.files) == 0 || len(r.commits) == 0 && !r.exists {
		return nil
	}
	tip, err := r.writeCommits(ctx)
	if err != nil {
		return err
	}
	round, err := r.record(ctx, tip)
	if err != nil {
		return err
	}
	if !r.exists { // These were of a branch that has been deleted.
		r.run.Rounds = slices.DeleteFunc(r.run.Rounds, func(old state.Round) bool { return old.Branch == r.name })
	}
	round.Pending = true
	r.run.Rounds = append(r.run.Rounds, round)
	if err := r.run.Save(); err != nil {
		return err
	}
	if tip != r.parent {
		if err := r.move(ctx, tip); err != nil {
			return fmt.Errorf("nothing was committed: %w", err)
		}
	}
	r.run.Rounds[len(r.run.Rounds)-1].Pending = false
	return r.run.Save()
}

// writeCommits writes the commits to the scratch directory, and returns the last.
func (r *Round) writeCommits(ctx context.Context) (store.OID, error) {
	signs, err := r.user.Bool(ctx, "commit.gpgSign", false)
	if err != nil {
		return "", err
	}
	g := r.withIdentity(ctx, r.staging).WithSetting("i18n.commitEncoding", "UTF-8")
	index := g.WithScratchIndex(filepath.Join(r.run.Path(scratchDir), "index"))
	tip := r.parent
	if tip != "" {
		if _, err := index.Line(ctx, "read-tree", string(tip)); err != nil {
			return "", err
		}
	}
	for _, c := range r.commits {
		if err := convert.SetInIndex(ctx, index, c.changes); err != nil {
			return "", err
		}
		files, err := index.Line(ctx, "write-tree", "--missing-ok") // A partial clone lacks some blobs.
		if err != nil {
			return "", err
		}
		if tip, err = writeCommit(ctx, g, c, files, tip, signs); err != nil {
			return "", err
		}
	}
	return tip, r.checkWritten(ctx, tip)
}

// checkWritten makes sure that git took every file. It passes over a name that it forbids, such as a .gitmodules that is a symlink.
func (r *Round) checkWritten(ctx context.Context, tip store.OID) error {
	written, err := store.FilesOf(ctx, r.staging, tip)
	if err != nil {
		return err
	}
	for _, c := range r.netChanges() {
		if written[c.Path] != c.New {
			return advice.Errorf("leave that file out", "nothing was committed: git does not take %s", r.some([]string{c.Path}))
		}
	}
	return nil
}

// withIdentity gives g a name for each role that the user has none for.
func (r *Round) withIdentity(ctx context.Context, g git.Git) git.Git {
	for _, role := range []string{"GIT_AUTHOR", "GIT_COMMITTER"} {
		if _, err := r.user.Line(ctx, "var", role+"_IDENT"); err != nil {
			g = g.WithEnv(role+"_NAME=agent", role+"_EMAIL=agent@sandbox.invalid")
		}
	}
	return g
}

func writeCommit(ctx context.Context, g git.Git, c commit, files string, parent store.OID, sign bool) (store.OID, error) {
	args := []string{"commit-tree", files}
	if parent != "" {
		args = append(args, "-p", string(parent))
	}
	if sign {
		args = append(args, "--gpg-sign")
	}
	if c.time > 0 {
		g = g.WithEnv(fmt.Sprintf("GIT_AUTHOR_DATE=@%d +0000", c.time))
	}
	p := g.Command(ctx, args...)
	p.Stdin = strings.NewReader(plainMessage(c.message))
	p.SysProcAttr = nil // Only the foreground's processes can ask for a key's passphrase.
	out, err := p.Output()
	if err != nil && sign {
		const hint = "commit.gpgSign is set, so make  git commit -S  work, or unset it"
		return "", advice.Errorf(hint, "nothing was committed: cannot sign: %w", p.Explain(err))
	}
	return store.OID(strings.TrimSpace(string(out))), p.Explain(err)
}

// move gives the user's repository the objects that the new commits reach, and no others, and points the branch at tip.
func (r *Round) move(ctx context.Context, tip store.OID) error {
	revisions := string(tip) + "\n"
	if r.parent != "" {
		revisions += "^" + string(r.parent) + "\n"
	}
	pack := r.staging.Command(ctx, "pack-objects", "--quiet", "--revs", "--local", "--missing=allow-any", "--stdout")
	pack.Stdin = strings.NewReader(revisions)
	err := pipe(pack, func(objects io.Reader) error {
		_, err := r.user.Output(ctx, objects, "index-pack", "--stdin")
		return err
	})
	if err != nil {
		return err
	}
	if r.checkout != nil {
		return r.fastForward(ctx, tip)
	}
	var old store.OID // Git moves the branch only from here, and an empty one means that there is no branch.
	if r.exists {
		old = r.parent
	}
	_, err = r.user.Line(ctx, "update-ref", "-m", r.reflogMessage(), r.ref, string(tip), string(old))
	return err
}

func (r *Round) reflogMessage() string { return "agentspec: apply run " + r.run.Name }

// pipe starts git, and gives use what it prints.
func pipe(p *git.Process, use func(io.Reader) error) error {
	out, err := p.StdoutPipe()
	if err != nil {
		return err
	}
	if err := p.Start(); err != nil {
		return p.Explain(err)
	}
	err = use(out)
	_ = out.Close() // That ends git, if use has stopped early.
	return errors.Join(err, p.Explain(p.Wait()))
}
