package changes

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/agentspec/agentspec/internal/base/debug"
	"github.com/agentspec/agentspec/internal/secret"
	"github.com/agentspec/agentspec/runner/internal/state"
	"github.com/agentspec/agentspec/runner/internal/store"
	"github.com/agentspec/agentspec/runner/internal/workspace"
)

// This file writes checkpoints. The file points.go reads them.

// maxCheckpointBytes is the size of a store, less its baseline, past which fewer checkpoints are kept.
const maxCheckpointBytes = 4 << 30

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

// KeepIfChanged makes a checkpoint of a run that is going on, if its files or its commits have changed since the last call.
// If they have not, it only lists the files. What the user was last shown stays as it is.
func (r *Recorder) KeepIfChanged(ctx context.Context, baseline *workspace.Baseline) error {
	glance := baseline.Glance(ctx, r.Volume(), r.Store())
	if glance.SameAs(r.glance) {
		return nil
	}
	return r.keepUnshown(ctx, glance, false)
}

// KeepNow makes sure that the latest checkpoint of a run that is going on is how it stands now.
// What the user was last shown stays as it is.
func (r *Recorder) KeepNow(ctx context.Context, baseline *workspace.Baseline) error {
	return r.keepUnshown(ctx, baseline.Glance(ctx, r.Volume(), r.Store()), true)
}

// keepUnshown records into a copy of the record, which is never saved.
func (r *Recorder) keepUnshown(ctx context.Context, glance workspace.Glance, evenUnchanged bool) error {
	run := *r.Run
	unshown := &Recorder{Run: &run, Vault: r.Vault, Stream: r.Stream}
	lock, err := run.LockEdit(ctx)
	if err != nil {
		return err
	}
	defer lock.Close()
	result, baseline, err := unshown.commitFiles(ctx, true)
	if err != nil {
		return err
	}
	all, err := run.Store().Changes(ctx, run.Baseline, result.Commit)
	if err != nil {
		return err
	}
	if glance.Head != r.glance.Head { // Reading the commits again can take long.
		r.glancedCommits = nil
		if commits, err := result.Commits(); err == nil {
			r.glancedCommits = commits
		}
	}
	run.Result = result.Commit
	run.Commits = slices.Clone(r.glancedCommits)
	if err := unshown.findSecrets(ctx, all, run.Commits); err != nil {
		return err
	}
	if err := unshown.keep(ctx, baseline, evenUnchanged); err != nil {
		return err
	}
	r.glance = glance
	return nil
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

// makeRoom frees what only dropped checkpoints need. If the store is still too large, it drops a quarter of the rest.
func (r *Recorder) makeRoom(ctx context.Context, all state.Checkpoints, baselinePacks []string) error {
	const fewest = 2
	defer debug.Stage(ctx, "compact the store")()
	if err := r.compact(ctx, &all, baselinePacks); err != nil {
		return err
	}
	size, err := r.Store().Added(baselinePacks)
	if err != nil || size <= maxCheckpointBytes || len(all.Kept) <= fewest {
		return err
	}
	all.Thin(max(len(all.Kept)*3/4, fewest))
	if err := r.SaveCheckpoints(all); err != nil {
		return err
	}
	return r.compact(ctx, &all, baselinePacks)
}

func (r *Recorder) compact(ctx context.Context, all *state.Checkpoints, baselinePacks []string) error {
	unwanted, err := unneeded(r.Run, *all)
	if err != nil {
		return err
	}
	rid, err := r.Store().Compact(ctx, store.Compaction{Origin: r.Origin, Fixed: baselinePacks, Unwanted: unwanted})
	if err != nil || !rid || len(unwanted) == 0 {
		return err
	}
	all.Dropped = slices.DeleteFunc(all.Dropped, func(oid store.OID) bool { return slices.Contains(unwanted, oid) })
	slices.Sort(all.Dropped)
	all.Dropped = slices.Compact(all.Dropped)
	return r.SaveCheckpoints(*all)
}

// unneeded returns the commits of dropped checkpoints that nothing else of the run names. A result may have been shown,
// applied or put on a branch. Searching the text of what is stored finds that in any field, a later release's too.
func unneeded(run *state.Run, all state.Checkpoints) ([]store.OID, error) {
	if len(all.Dropped) == 0 {
		return nil, nil
	}
	named, err := json.Marshal(struct {
		Record state.Record
		Kept   []state.Checkpoint
	}{run.Record, all.Kept})
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(run.Dir)
	if err != nil {
		return nil, err
	}
	for _, e := range entries {
		if filepath.Ext(e.Name()) != ".json" || e.Name() == state.CheckpointsFile {
			continue
		}
		data, err := os.ReadFile(run.Path(e.Name()))
		if err != nil {
			return nil, err
		}
		named = append(named, data...)
	}
	return slices.DeleteFunc(slices.Clone(all.Dropped), func(oid store.OID) bool { return bytes.Contains(named, []byte(oid)) }), nil
}
