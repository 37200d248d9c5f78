package changes

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"

	"github.com/agentspec/agentspec/internal/base/debug"
	"github.com/agentspec/agentspec/runner/internal/state"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// maxCheckpointBytes is the size of a store, less its baseline, past which fewer checkpoints are kept.
const maxCheckpointBytes = 4 << 30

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
