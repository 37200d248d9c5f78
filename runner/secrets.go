package runner

import (
	"context"
	"io"
	"strings"

	"github.com/agentspec/agentspec/internal/advice"
	"github.com/agentspec/agentspec/runner/internal/secret"
	"github.com/agentspec/agentspec/runner/internal/store"
	"github.com/agentspec/agentspec/runner/internal/workspace"
)

// checkBrokered refuses to start if the copy holds the very file that a brokered secret comes from.
func (r *Runner) checkBrokered(job Job, baseline *workspace.Baseline) error {
	for _, s := range job.Artifact.Run.Secrets {
		rel, _ := strings.CutPrefix(job.SecretSources[s.Name].File, r.workspace+"/")
		if _, copied := baseline.Stamps[rel]; copied && s.Broker != nil {
			return advice.Errorf("add it to .gitignore or to workspace.exclude", "%s is brokered, but its file, %s, would be copied into the sandbox", s.Name, rel)
		}
	}
	return nil
}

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
	rec.Leaks = map[store.Path]string{}
	for _, c := range changes {
		if c.New.Mode == store.Absent {
			continue
		}
		if run.vault == nil {
			rec.Leaks[store.Path(c.Path)] = "it may hold a secret: the run ended before it was searched"
			continue
		}
		finder := &secret.Finder{Needles: run.vault.Needles()}
		_, _ = io.WriteString(finder, c.Path+"\x00")
		if err := blobs.Copy(finder, c.New.OID); err != nil {
			return err
		}
		if finder.Found != "" {
			rec.Leaks[store.Path(c.Path)] = "it holds the value of the secret " + finder.Found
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
	for path, leak := range run.record.Leaks {
		marks[string(path)] = strings.TrimSuffix(leak+", and "+marks[string(path)], ", and ")
	}
	return marks, nil
}
