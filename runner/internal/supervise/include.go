package supervise

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/base/treepath"
	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/internal/wire/inside"
	"github.com/agentspec/agentspec/internal/wire/tree"
	"github.com/agentspec/agentspec/runner/internal/sandbox"
	"github.com/agentspec/agentspec/runner/internal/state"
	"github.com/agentspec/agentspec/runner/internal/workspace"
)

// included is what a run gets by workspace.include. The files go to the sandbox through its guest,
// so they are in no store and no snapshot.
type included struct {
	dir   string                   // the workspace
	found []workspace.IncludedFile // the user's files as they are now
	given state.Included           // what the sandbox has, once it has started

	writes  []workspace.IncludedFile
	removes []treepath.Path
}

// readIncluded reads the files, and has the vault watch for their values and for those that the run or its parent had before.
func (r *run) readIncluded() error {
	in := &r.included
	in.dir = r.workspace().Path
	if err := r.recallIncluded(); err != nil {
		return err
	}
	found, err := workspace.ReadIncluded(in.dir, r.job.copied().Include)
	if err != nil {
		return err
	}
	if len(found.Skipped) > 0 {
		r.workspace().Tell("not included, since only ordinary files are: " + text.Some(found.Skipped))
	}
	in.found = found.Files
	var unwatched []string
	for _, f := range slices.Concat(in.found, in.given.Files, in.given.Earlier) {
		if !r.vault.Watch(string(f.Path), f.Data) {
			unwatched = append(unwatched, string(f.Path))
		}
	}
	if len(unwatched) > 0 {
		r.workspace().Tellf("warning: the included files have too many values, so not all of those in %s are looked for in the changes",
			text.Some(unwatched))
	}
	return nil
}

// recallIncluded loads what a resumed run was given, or what a fork's parent was and the spec still grants.
func (r *run) recallIncluded() (err error) {
	granted := r.job.copied().Include
	withdrawn := func(f workspace.IncludedFile) bool {
		return !slices.ContainsFunc(granted, func(p string) bool { return fsutil.Within(string(f.Path), p) })
	}
	given := &r.included.given
	if r.job.resumes() {
		*given, err = r.record.Included()
		all := slices.Concat(given.Files, given.Earlier)
		if i := slices.IndexFunc(all, withdrawn); i >= 0 { // The agent may have copied it anywhere.
			return advice.Errorf("apply it and start a new one, or fork it",
				"run %s has %s, which the spec no longer includes", r.record.Name, text.Name(string(all[i].Path)))
		}
		return err
	}
	if r.job.Fork == (state.Point{}) || len(granted) == 0 {
		return nil
	}
	parent, err := r.workspace().Find(r.job.Fork.Run)
	if err != nil {
		return err
	}
	parents, err := parent.Included()
	given.Earlier = slices.DeleteFunc(slices.Concat(parents.Earlier, parents.Files), withdrawn)
	return err
}

// planIncluded settles which files this start writes. It comes before the baseline is saved.
func (r *run) planIncluded(ctx context.Context) error {
	in := &r.included
	if len(in.found)+len(in.given.Files) == 0 {
		return nil
	}
	baseline := r.trees[0].baseline
	var excluded []string
	var err error
	in.found, excluded, err = baseline.Include(ctx, in.found, r.job.copied().Exclude, r.record.Store())
	if err != nil {
		return err
	}
	if len(excluded) > 0 {
		r.workspace().Tell("not included, since workspace.exclude keeps it out: " + text.Some(excluded))
	}
	for _, f := range in.found {
		at := inside.Workspace + "/" + string(f.Path)
		for _, place := range r.main.Artifact.Run.Places() {
			if place != inside.Workspace && fsutil.Overlap(at, place) {
				return advice.Errorf("remove one of the two", "cannot include %s: the spec mounts something at %s", text.Name(string(f.Path)), place)
			}
		}
		in.offer(f, r.job.Sync)
	}
	if r.job.Sync {
		in.dropDeleted(baseline)
	}
	return nil
}

// offer plans to write a file that the sandbox has not had. With refresh, it also replaces one that the user has changed.
func (in *included) offer(f workspace.IncludedFile, refresh bool) {
	files := in.given.Files
	i := slices.IndexFunc(files, func(old workspace.IncludedFile) bool { return old.Path == f.Path })
	switch {
	case i < 0:
		in.given.Files = append(in.given.Files, f)
	case refresh && !bytes.Equal(files[i].Data, f.Data):
		in.given.Earlier = append(in.given.Earlier, files[i])
		files[i] = f
	default:
		return
	}
	in.writes = append(in.writes, f)
}

// dropDeleted plans to remove the files that the user no longer has.
func (in *included) dropDeleted(baseline *workspace.Baseline) {
	var kept []workspace.IncludedFile
	for _, old := range in.given.Files {
		if slices.ContainsFunc(in.found, func(f workspace.IncludedFile) bool { return f.Path == old.Path }) {
			kept = append(kept, old)
			continue
		}
		in.given.Earlier = append(in.given.Earlier, old)
		if !baseline.Synced[old.Path] { // Otherwise it has become an ordinary file of the workspace.
			in.removes = append(in.removes, old.Path)
		}
	}
	in.given.Files = kept
}

// pathOf returns the path under which a file of the host is included, or "".
func (in *included) pathOf(file string) string {
	info, err := os.Stat(file)
	if err != nil {
		return ""
	}
	for _, f := range slices.Concat(in.given.Files, in.given.Earlier) {
		if other, err := os.Lstat(filepath.Join(in.dir, string(f.Path))); err == nil && os.SameFile(info, other) {
			return string(f.Path)
		}
	}
	return ""
}

// digest stands for the files among the inputs of prepare. Without any, it is empty.
func (in *included) digest() (digest string) {
	for _, f := range in.given.Files {
		digest += fmt.Sprintf(" %q %x", f.Path, sha256.Sum256(f.Data))
	}
	return digest
}

// layIncluded carries out the plan.
func (r *run) layIncluded(g sandbox.Guest) error {
	in := &r.included
	var changed []string
	for _, f := range in.writes {
		changed = append(changed, string(f.Path))
		if name := r.vault.BrokeredIn(f.Data); name != "" {
			r.workspace().Tellf("warning: %s is brokered, but the agent can read its value in the included %s", name, text.Name(string(f.Path)))
		}
	}
	if r.main.streams != nil { // Ignored files stayed in the last sandbox.
		in.writes = in.given.Files
	}
	if len(in.writes)+len(in.removes) == 0 {
		return nil
	}
	// The run must know of a file before its sandbox has it, and must not take it for written until it is.
	before, err := r.record.Included()
	if err != nil {
		return err
	}
	before.Earlier = slices.Concat(in.given.Earlier, in.writes)
	if err := r.record.SaveIncluded(before); err != nil {
		return err
	}
	order := channel.FileOrder{Lay: r.main.Launch.Root.Path(inside.Workspace)}
	if err := workspace.SendArchive(g.Files, order, in.writeLayer); err != nil {
		return fmt.Errorf("cannot copy in the included files: %w", err)
	}
	if r.job.resumes() && len(changed) > 0 {
		r.workspace().Tell("brought in your " + text.Some(changed))
	}
	return r.record.SaveIncluded(in.given)
}

func (in *included) writeLayer(w io.Writer) error {
	layer := tar.NewWriter(w)
	var errs []error
	for _, p := range in.removes {
		errs = append(errs, layer.WriteHeader(tree.Whiteout(string(p))))
	}
	for _, f := range in.writes {
		header := &tar.Header{Name: string(f.Path), Mode: int64(f.Mode & fs.ModePerm), Size: int64(len(f.Data)), ModTime: time.Now()}
		errs = append(errs, layer.WriteHeader(header))
		_, err := layer.Write(f.Data)
		errs = append(errs, err)
	}
	return errors.Join(append(errs, layer.Close())...)
}
