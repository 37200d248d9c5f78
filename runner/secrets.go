package runner

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/advice"
	"github.com/agentspec/agentspec/internal/fsutil"
	"github.com/agentspec/agentspec/internal/git"
	"github.com/agentspec/agentspec/internal/secret"
	"github.com/agentspec/agentspec/internal/text"
	"github.com/agentspec/agentspec/runner/internal/store"
	"github.com/agentspec/agentspec/runner/internal/workspace"
)

func (r *Runner) openVault(ctx context.Context, job Job, secrets []plan.Secret, id string) (*secret.Vault, error) {
	vault, err := secret.Open(ctx, secrets, job.SecretSources, r.dirs.Config, id)
	if short := vault.Short(); err == nil && len(short) > 0 {
		r.notifyf("warning: the value of %s is so short that unrelated text may be masked or marked; if it is no real secret, put it in env", text.Some(short))
	}
	return vault, err
}

// checkBrokered refuses to start if the sandbox could read the very file that a brokered secret, or one of prepare's, comes from.
func (s *supervisor) checkBrokered(ctx context.Context) error {
	r, job, h, baseline := s.runner, s.job, s.host, s.baseline
	for i, s := range slices.Concat(job.artifact.Run.Secrets, job.artifact.Run.Prepare.Secrets) {
		file := job.SecretSources[s.Name].File
		if s.Broker == nil && i < len(job.artifact.Run.Secrets) || file == "" {
			continue
		}
		rel, inWorkspace := strings.CutPrefix(file, r.workspace+"/")
		if baseline.Has(rel) {
			return advice.Errorf("add it to .gitignore or to workspace.exclude", "%s is brokered, but its file, %s, would be copied into the sandbox", s.Name, rel)
		}
		if inWorkspace && job.artifact.Run.Workspace.History {
			if commit, _ := git.User(r.workspace).Line(ctx, "rev-list", "-1", "--full-history", "HEAD", "--", ":(literal)"+rel); commit != "" {
				return advice.Errorf("remove  history: true  or use a new value from another file", "%s is brokered, but its file, %s, is in the history that the sandbox gets", s.Name, rel)
			}
		}
		holds := func(dir string) bool { return fsutil.Within(file, dir) }
		if slices.ContainsFunc(slices.Collect(maps.Values(h.Paths)), holds) && !slices.ContainsFunc(h.Private, holds) {
			return advice.Errorf("keep it in another file", "%s is brokered, but image \"host\" shows its file, %s", s.Name, file)
		}
	}
	return nil
}

// leakKey stands for a version of a file in the record, since the path itself may hold the value.
func leakKey(c store.Change) string {
	return fmt.Sprintf("%.16x", sha256.Sum256([]byte(string(c.New.OID)+c.Path)))
}

// findSecrets marks each change that holds a secret's value, those of commits too, whose messages it masks. That can
// only be done by the run's own runner, since no value is stored; any other marks all that could.
func (run *Run) findSecrets(ctx context.Context, changes []store.Change, commits []workspace.Commit) error {
	rec := &run.record
	if !rec.HasSecrets {
		return nil
	}
	from := rec.Origin
	for i := range commits {
		more, err := run.store().Changes(ctx, from, commits[i].OID)
		if err != nil {
			return err
		}
		changes, from = append(changes, more...), commits[i].OID
		if run.vault != nil {
			commits[i].Message = run.vault.Needles().MaskString(commits[i].Message)
		} else {
			commits[i].Message = "A commit whose message was not searched for secrets"
		}
	}
	blobs, err := run.store().Reader(ctx)
	if err != nil {
		return err
	}
	defer blobs.Close()
	leaks := map[string]string{}
	for _, c := range changes {
		known, searched := rec.Leaks[leakKey(c)]
		switch {
		case c.New.Mode == store.Absent:
		case searched:
			leaks[leakKey(c)] = known
		case run.vault == nil:
			leaks[leakKey(c)] = "it may hold a secret: the run ended before it was searched"
		default:
			finder := &secret.Finder{Needles: run.vault.Needles()}
			_, _ = io.WriteString(finder, c.Path+"\x00")
			if err := blobs.Copy(finder, c.New.OID); err != nil {
				return err
			}
			if finder.Found != "" {
				leaks[leakKey(c)] = "it holds the value of the secret " + finder.Found
			}
		}
	}
	rec.Leaks = leaks
	return nil
}

// marks returns why each of the marked changes needs the user's say-so. They lead to a commit.
func (run *Run) marks(ctx context.Context, commit store.OID, changes []store.Change) (map[string]string, error) {
	marks, err := run.record.Watched.Marks(ctx, run.tree(), run.store(), commit, changes)
	if err != nil {
		return nil, err
	}
	for _, c := range changes {
		if leak, ok := run.record.Leaks[leakKey(c)]; ok {
			marks[c.Path] = strings.TrimSuffix(leak+", and "+marks[c.Path], ", and ")
		}
	}
	return marks, nil
}
