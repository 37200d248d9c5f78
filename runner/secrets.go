package runner

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/internal/advice"
	"github.com/agentspec/agentspec/internal/fsutil"
	"github.com/agentspec/agentspec/internal/git"
	"github.com/agentspec/agentspec/runner/internal/secret"
	"github.com/agentspec/agentspec/runner/internal/store"
	"github.com/agentspec/agentspec/runner/internal/workspace"
	"github.com/agentspec/agentspec/targets/artifact"
)

// checkBrokered refuses to start if the sandbox could read the very file that a brokered secret comes from.
func (r *Runner) checkBrokered(ctx context.Context, job Job, h artifact.Host, baseline *workspace.Baseline) error {
	for _, s := range job.Artifact.Run.Secrets {
		file := job.SecretSources[s.Name].File
		if s.Broker == nil || file == "" {
			continue
		}
		rel, inWorkspace := strings.CutPrefix(file, r.workspace+"/")
		if _, copied := baseline.Stamps[rel]; copied {
			return advice.Errorf("add it to .gitignore or to workspace.exclude", "%s is brokered, but its file, %s, would be copied into the sandbox", s.Name, rel)
		}
		if inWorkspace && job.Artifact.Run.Workspace.History {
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

// leakKey stands for a path in the record, since the path itself may hold the value.
func leakKey(path string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(path))) }

// findSecrets marks each change that holds a secret's value. That can only be done
// by the run's own runner, since no value is stored; any other marks all that could.
func (run *Run) findSecrets(ctx context.Context, changes []store.Change) error {
	rec := &run.record
	if !rec.HasSecrets || len(changes) == 0 {
		return nil
	}
	blobs, err := run.store().Reader(ctx)
	if err != nil {
		return err
	}
	defer blobs.Close()
	rec.Leaks = map[string]string{}
	for _, c := range changes {
		if c.New.Mode == store.Absent {
			continue
		}
		if run.vault == nil {
			rec.Leaks[leakKey(c.Path)] = "it may hold a secret: the run ended before it was searched"
			continue
		}
		finder := &secret.Finder{Needles: run.vault.Needles()}
		_, _ = io.WriteString(finder, c.Path+"\x00")
		if err := blobs.Copy(finder, c.New.OID); err != nil {
			return err
		}
		if finder.Found != "" {
			rec.Leaks[leakKey(c.Path)] = "it holds the value of the secret " + finder.Found
		}
	}
	return nil
}

// marks returns why each of the marked changes needs the user's say-so.
func (run *Run) marks(ctx context.Context, changes []store.Change) (map[string]string, error) {
	marks, err := run.record.Watched.Marks(ctx, run.runner.workspace, run.store(), run.record.Result, changes)
	if err != nil {
		return nil, err
	}
	for _, c := range changes {
		if leak, ok := run.record.Leaks[leakKey(c.Path)]; ok {
			marks[c.Path] = strings.TrimSuffix(leak+", and "+marks[c.Path], ", and ")
		}
	}
	return marks, nil
}
