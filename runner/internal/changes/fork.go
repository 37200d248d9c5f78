package changes

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/secret"
	"github.com/agentspec/agentspec/runner/internal/state"
	"github.com/agentspec/agentspec/runner/internal/store"
	"github.com/agentspec/agentspec/runner/internal/workspace"
)

// A Fork is what a new run takes from a point of another, its parent. It writes nothing that the parent keeps.
//
// The new run first gets the files that its parent first got, on which prepare can run as in any run.
// [Fork.Import] then fills its store, and [Fork.Lay] brings its sandbox to the point.
type Fork struct {
	Point state.Point
	moment

	parent  workspace.Parent
	written []store.Change // the versions of files that the sandbox gets besides the first ones
}

// OpenFork reads a point, and refuses it if it holds what a run with this spec and these secrets must not have.
func OpenFork(ctx context.Context, w state.Workspace, p state.Point, spec plan.Workspace, vault *secret.Vault) (*Fork, error) {
	run, p, err := Pin(ctx, w, p)
	if err != nil {
		return nil, err
	}
	if run.IsPart() {
		return nil, advice.Errorf("fork run "+run.OwnerName, "run %s holds only a mount's changes", run.Name)
	}
	if run.Unprepared {
		return nil, advice.Errorf("start a new one", "run %s has no workspace to start from", run.Name)
	}
	f := &Fork{Point: p}
	f.moment, err = momentAt(ctx, run, p)
	if err != nil {
		return nil, err
	}
	f.parent = workspace.Parent{Store: run.Store(), Head: run.Head, OnBranch: run.OnBranch}
	if len(run.Syncs) > 0 {
		f.parent.Head = run.Syncs[0].Head
	}
	f.parent.Baseline, err = workspace.Load(run.Store())
	if err != nil {
		return nil, err
	}
	if err := f.listWritten(ctx); err != nil {
		return nil, err
	}
	excess, err := f.parent.Exceeds(ctx, spec, f.writtenPaths())
	if err != nil {
		return nil, err
	}
	if excess != "" {
		return nil, advice.Errorf("apply it, and start a new one", "run %s has %s, which the spec now keeps out", run.Name, excess)
	}
	return f, f.checkSecrets(vault)
}

// Run returns the parent, as it was when the fork was opened.
func (f *Fork) Run() *state.Run { return f.run }

// Parent returns the parent's first files.
func (f *Fork) Parent() workspace.Parent { return f.parent }

// AgentCommits returns the commits that the agent had made by the point.
func (f *Fork) AgentCommits() []workspace.Commit { return f.details.Commits }

func (f *Fork) listWritten(ctx context.Context) error {
	origin := f.parent.Commit
	add := func(from, to store.OID) error {
		changes, err := f.parent.Store.Changes(ctx, from, to)
		f.written = append(f.written, slices.DeleteFunc(changes, func(c store.Change) bool { return c.New.Mode == store.Absent })...)
		return err
	}
	from := origin
	for _, commit := range f.details.Commits {
		if err := add(from, commit.OID); err != nil {
			return err
		}
		from = commit.OID
	}
	return add(origin, f.Result)
}

func (f *Fork) writtenPaths() []string {
	paths := make([]string, len(f.written))
	for i, c := range f.written {
		paths[i] = c.Path
	}
	return paths
}

// checkSecrets refuses to give the fork, in a file, a secret that its own spec does not hand over.
func (f *Fork) checkSecrets(vault *secret.Vault) error {
	lacking := lackingSecrets(f.run, vault)
	for _, c := range f.written {
		mark, isMarked := f.details.Leaks[leakKey(c)]
		names := lacking // A mark names only the first secret that was found, or none.
		if name, isNamed := strings.CutPrefix(mark, holdsSecret); isNamed && !slices.Contains(vault.HandedOver(), name) {
			names = []string{name}
		}
		if isMarked && len(names) > 0 {
			const hint = "fork an earlier checkpoint, or hand that secret over again"
			return advice.Errorf(hint, "%s may hold the value of %s in %s, and the spec no longer hands that over",
				f.Point, text.Some(names), text.Name(c.Path))
		}
	}
	return nil
}

// Import gives the store of the new run all that it needs of its parent's. The run has its first files, and baseline describes them.
func (f *Fork) Import(ctx context.Context, run *state.Run, baseline *workspace.Baseline) error {
	if baseline.Commit != f.parent.Commit {
		return fmt.Errorf("the files that run %s began with cannot be made again as they were", f.run.Name)
	}
	commits := append(f.Own(), f.Baseline, f.Applied, f.Seen)
	for _, commit := range f.details.Commits {
		commits = append(commits, commit.OID)
	}
	for _, sync := range f.syncs() {
		commits = append(commits, sync.Baseline, sync.Applied)
	}
	if err := f.parent.Store.ExportCommits(ctx, run.Store(), commits, f.parent.Commit); err != nil {
		return fmt.Errorf("cannot copy %s, which may have been dropped meanwhile: %w", f.Point, err)
	}
	baseline.Inherit(f.parent, f.writtenPaths())

	run.Head = f.Head
	run.OnBranch = f.OnBranch
	run.HasSecrets = run.HasSecrets || f.run.HasSecrets
	run.Leaks = f.details.Leaks
	run.Uses = slices.Clone(f.run.Uses) // The user may go back to the spec that the parent had.
	maps.Insert(run.Watched, maps.All(f.run.Watched))
	if run.Prompt == "" {
		run.Prompt = f.run.Prompt
	}
	return nil
}

func (f *Fork) syncs() []state.Sync { return f.run.Syncs[:min(f.Syncs, len(f.run.Syncs))] }

// Lay passes send a layer that turns the new run's baseline into the files at the point. It then gives the run its
// parent's baseline, with nothing applied. The caller holds the edit lock, and saves the record.
func (f *Fork) Lay(ctx context.Context, run *state.Run, send func(write func(io.Writer) error) error) error {
	objects := run.Store()
	writes, err := objects.Changes(ctx, run.Baseline, f.Result)
	if err != nil {
		return err
	}
	layer := &Merge{Writes: writes, objects: objects}
	if err := send(func(w io.Writer) error { return layer.WriteLayer(ctx, w) }); err != nil {
		return err
	}
	// To the fork, what its parent has applied is an edit of the user's.
	unapply, err := objects.Changes(ctx, f.Applied, f.Baseline)
	if err != nil {
		return err
	}
	seen := f.Seen
	if len(unapply) > 0 {
		seen, err = objects.With(ctx, seen, unapply)
		if err != nil {
			return err
		}
	}
	run.Baseline = f.Baseline
	run.Applied = f.Baseline
	run.Seen = seen
	run.Syncs = slices.Clone(f.syncs())
	return nil
}

// SavedConversation returns the commit that has the conversation at the point, in the store of the new run, or "".
// Where there is no checkpoint, it reads the parent's home. home is where that is, within the parent's sandbox.
func (f *Fork) SavedConversation(ctx context.Context, r *Recorder, home string) (store.OID, error) {
	if f.Point.Checkpoint != 0 {
		return f.Conversation, nil
	}
	secrets := r.Vault.Needles()
	unmaskable := len(lackingSecrets(f.run, r.Vault)) > 0 || f.run.HasSecrets && len(secrets) == 0
	if unmaskable {
		return "", nil
	}
	source := r.Conversations
	source.Home = home
	return source.Save(ctx, f.run.SandboxDir(), secrets, r.Store())
}
