package supervise

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/internal/wire/inside"
	"github.com/agentspec/agentspec/internal/wire/tree"
	"github.com/agentspec/agentspec/runner/internal/changes"
	"github.com/agentspec/agentspec/runner/internal/conversation"
	"github.com/agentspec/agentspec/runner/internal/sandbox"
	"github.com/agentspec/agentspec/runner/internal/state"
	"github.com/agentspec/agentspec/runner/internal/store"
	"github.com/agentspec/agentspec/runner/internal/volume"
	"github.com/agentspec/agentspec/runner/internal/workspace"
)

// A forkPlan is what a fork's sandbox gets of its parent's agent: files, commits and the conversation.
// It gets them only after prepare, which has secrets and egress of its own.
type forkPlan struct {
	*changes.Fork
	conversation conversation.Saved
	commitsDir   string // holds what adds the commits to the workspace's .git; empty if there are none
}

// openFork reads the point that the job starts from, if there is one.
func (r *run) openFork(ctx context.Context) error {
	if r.job.Fork == (state.Point{}) {
		return nil
	}
	fork, err := changes.OpenFork(ctx, r.workspace(), r.job.Fork, r.job.copied(), r.vault)
	if err != nil {
		return err
	}
	r.fork = &forkPlan{Fork: fork}
	return nil
}

// planFork copies all that the run needs of its parent, which may be removed from then on.
func (r *run) planFork(ctx context.Context) error {
	if r.fork == nil {
		return nil
	}
	defer r.stage(ctx, "copy the checkpoint")()
	t := r.trees[0]
	if err := r.fork.Import(ctx, t.Run, t.baseline); err != nil {
		return err
	}
	writes, err := t.Store().Changes(ctx, t.Origin, r.fork.Result)
	if err != nil {
		return err
	}
	if err := r.checkClearOfMounts(inside.Workspace, writes); err != nil {
		return err
	}
	if err := r.planCommits(ctx); err != nil {
		return fmt.Errorf("cannot bring along the agent's commits: %w", err)
	}
	if err := r.planConversation(ctx); err != nil {
		return fmt.Errorf("cannot bring along the agent's conversation: %w", err)
	}
	if err := r.checkClearOfMounts(r.main.Artifact.Run.Env["HOME"], r.fork.conversation.Files()); err != nil {
		return err
	}
	for _, part := range r.fork.Run().Parts() {
		if part.Files > 0 || part.State.Live() {
			r.workspace().Tellf("the fork gets a new copy of %s, without the changes that run %s holds", part.Of, part.Name)
		}
	}
	return nil
}

// checkClearOfMounts refuses files for a directory of the sandbox if a mount or a cache lies in their way.
// Writing them could replace or delete files of the host.
func (r *run) checkClearOfMounts(dir string, files []store.Change) error {
	for _, place := range r.main.Artifact.Run.Places() {
		mountPoint, isBelow := strings.CutPrefix(place, dir+"/")
		i := slices.IndexFunc(files, func(c store.Change) bool { return fsutil.Overlap(c.Path, mountPoint) })
		if isBelow && i >= 0 {
			return advice.Errorf("take that out of the spec, or fork an earlier checkpoint",
				"%s has changed %s, and the spec now mounts something at %s", r.fork.Point, text.Name(files[i].Path), place)
		}
	}
	return nil
}

func (r *run) planCommits(ctx context.Context) error {
	commits := r.fork.AgentCommits()
	if len(commits) == 0 {
		return nil
	}
	t := r.trees[0]
	dir := t.Path("commits")
	r.onClose(func() { _ = fsutil.RemoveAll(dir) })
	r.fork.commitsDir = dir
	name, email := committer(ctx, r.repo)
	plain := strings.NewReplacer("<", "", ">", "", "\n", " ").Replace
	replay := workspace.Replay{Commits: commits, Store: t.Store(), Who: plain(name) + " <" + plain(email) + ">"}
	return t.baseline.Replay(ctx, replay, t.Volume(), dir)
}

// planConversation points the agent at the conversation that it is going to find.
func (r *run) planConversation(ctx context.Context) error {
	b := r.main
	t := r.trees[0]
	agent := b.Artifact.Run.Agent
	if agent == nil {
		return nil
	}
	if agent.Name == r.fork.Run().Agent {
		commit, err := r.fork.SavedConversation(ctx, &t.Recorder, r.parentsHome())
		if err != nil {
			return err
		}
		r.fork.conversation, err = t.Conversations.Load(ctx, t.Store(), commit)
		if err != nil {
			return err
		}
	}
	newest := r.fork.conversation.Newest()
	switch {
	case len(r.job.Command) > 0:
	case newest == "":
		r.workspace().Tellf("%s holds no conversation of agent %s, so it starts a new one", r.fork.Point, agent.Name)
	default:
		b.process.Command = agentCommand(r.job, newest)
		t.Command = masked(b.process.Command, r.vault)
	}
	return nil
}

// parentsHome returns the directory with the files that the parent wrote in its home, within its sandbox's.
func (r *run) parentsHome() string {
	volumes := r.main.Artifact.Run.Volumes
	i := slices.IndexFunc(volumes, func(v artifact.Volume) bool { return v.Kind == artifact.HomeVolume })
	if i < 0 {
		return ""
	}
	dir := r.fork.Run().SandboxDir()
	return strings.TrimPrefix(volume.Dir(filepath.Join(dir, volumes[i].Dir)).Top(), dir+"/")
}

// layFork brings a fork's sandbox to its point. Until it has, the run holds no work and cannot be resumed.
func (r *run) layFork(ctx context.Context, g sandbox.Guest) error {
	if r.fork == nil {
		return nil
	}
	defer r.stage(ctx, "restore the checkpoint")()
	t := r.trees[0]
	setUnprepared := func(unprepared bool) error {
		return t.Edit(ctx, func() error {
			t.Unprepared = unprepared
			return nil
		})
	}
	if err := setUnprepared(true); err != nil {
		return err
	}
	layOver := func(dir string) func(func(io.Writer) error) error {
		return func(write func(io.Writer) error) error {
			return workspace.SendArchive(g.Files, channel.FileOrder{Lay: dir}, write)
		}
	}
	toWorkspace := layOver(r.main.Launch.Root.Path(inside.Workspace))
	if err := t.Edit(ctx, func() error { return r.fork.Lay(ctx, t.Run, toWorkspace) }); err != nil {
		return err
	}
	if r.fork.commitsDir != "" {
		if err := toWorkspace(r.fork.writeCommits); err != nil {
			return err
		}
	}
	if saved := r.fork.conversation; saved.Newest() != "" {
		toHome := layOver(r.main.process.Home)
		if err := toHome(func(w io.Writer) error { return saved.WriteLayer(ctx, w) }); err != nil {
			return err
		}
	}
	r.fork = nil // The run may last for hours, and the plan lists all of its parent's files.
	return r.main.streams.transferAnd(ctx, g.Files, false, func() error { return setUnprepared(false) })
}

func (p *forkPlan) writeCommits(w io.Writer) error {
	archive := tree.Archive{Writer: tar.NewWriter(w)}
	err := archive.AddTree(p.commitsDir, ".")
	return errors.Join(err, archive.Close())
}
