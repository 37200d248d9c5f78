package changes

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/agentspec/agentspec/internal/base/debug"
	"github.com/agentspec/agentspec/internal/secret"
	"github.com/agentspec/agentspec/runner/internal/state"
	"github.com/agentspec/agentspec/runner/internal/store"
	"github.com/agentspec/agentspec/runner/internal/workspace"
)

// details are the parts of a checkpoint that can be large. The fields of [state.Record] with these names describe them.
type details struct {
	Commits []workspace.Commit `json:"commits,omitempty"`
	Leaks   map[string]string  `json:"leaks,omitempty"`
}

const detailsFile = "details.json"

// keepRecorded makes a checkpoint of what has just been recorded. If that fails, the recording holds all the same.
func (r *Recorder) keepRecorded(ctx context.Context, baseline *workspace.Baseline) {
	if err := r.keep(ctx, baseline, false); err != nil {
		r.LeftOut = append(r.LeftOut, "no checkpoint was kept of this: "+err.Error())
	}
}

// keep adds a checkpoint of the record and the conversation, unless the latest has the same. A run that has done nothing
// gets one only with evenUnchanged. The caller holds the edit lock.
func (r *Recorder) keep(ctx context.Context, baseline *workspace.Baseline, evenUnchanged bool) error {
	all, err := r.Checkpoints()
	if err != nil {
		return err
	}
	latest := all.Latest()
	next := checkpointOf(r.Run)
	next.Conversation = cmp.Or(r.saveConversation(ctx), latest.Conversation)
	next.Details, err = saveDetails(ctx, r.Store(), details{r.Commits, r.Leaks})
	if err != nil {
		return err
	}
	isFirst := latest.Number == 0
	if isFirst {
		latest = state.Checkpoint{Result: r.Baseline, Baseline: r.Baseline}
	}
	same, err := sameCheckpoint(ctx, r.Store(), latest, next)
	if err != nil {
		return err
	}
	if same && (!isFirst || !evenUnchanged) {
		return nil
	}
	if err := r.Store().Sync(); err != nil {
		return err
	}
	all.Add(next)
	all.Thin(state.MaxCheckpoints)
	if err := r.SaveCheckpoints(all); err != nil {
		return err
	}
	if err := r.makeRoom(ctx, all, baseline.Packs()); err != nil { // The next checkpoint tries again.
		debug.Decide(ctx, "the store stays as it is", "error", err)
	}
	return nil
}

// checkpointOf returns what a checkpoint takes from the record.
func checkpointOf(run *state.Run) state.Checkpoint {
	return state.Checkpoint{
		Time: time.Now(), Result: cmp.Or(run.Result, run.Baseline), Baseline: run.Baseline, Applied: run.Applied, Seen: run.Seen,
		Head: run.Head, OnBranch: run.OnBranch, Syncs: len(run.Syncs), Commits: len(run.Commits),
	}
}

func sameCheckpoint(ctx context.Context, objects store.Store, a, b state.Checkpoint) (bool, error) {
	if a.Baseline != b.Baseline || a.Conversation != b.Conversation || a.Details != b.Details {
		return false, nil
	}
	differing, err := objects.Changes(ctx, a.Result, b.Result)
	return len(differing) == 0, err
}

// saveConversation returns "" if there is no conversation, or if it cannot be read or masked now.
func (r *Recorder) saveConversation(ctx context.Context) store.OID {
	if len(lackingSecrets(r.Run, r.Vault)) > 0 {
		return ""
	}
	var secrets secret.Needles
	if r.Vault != nil {
		secrets = r.Vault.Needles()
	}
	commit, err := r.Conversations.Save(ctx, r.SandboxDir(), secrets, r.Store())
	if err != nil {
		debug.Decide(ctx, "the conversation is not saved", "error", err)
		return ""
	}
	return commit
}

// lackingSecrets names the secrets that the run was ever handed, and that vault does not hand over. vault may be nil.
func lackingSecrets(run *state.Run, vault *secret.Vault) []string {
	if vault == nil {
		return run.HandedOver
	}
	return slices.DeleteFunc(slices.Clone(run.HandedOver), func(name string) bool { return slices.Contains(vault.HandedOver(), name) })
}

func saveDetails(ctx context.Context, objects store.Store, d details) (store.OID, error) {
	if len(d.Commits)+len(d.Leaks) == 0 {
		return "", nil
	}
	data, err := json.Marshal(d)
	if err != nil {
		return "", err
	}
	return objects.Commit(ctx, "", func(w store.Writer) error {
		return w.Put(detailsFile, store.Regular, int64(len(data)), bytes.NewReader(data))
	})
}

func loadDetails(ctx context.Context, objects store.Store, commit store.OID) (d details, err error) {
	if commit == "" {
		return d, nil
	}
	files, err := objects.Files(ctx, commit)
	if err != nil {
		return d, err
	}
	blobs, err := objects.Reader(ctx)
	if err != nil {
		return d, err
	}
	defer blobs.Close()
	data, err := blobs.Text(files[detailsFile].OID)
	if err != nil {
		return d, err
	}
	err = json.Unmarshal([]byte(data), &d)
	return d, err
}
