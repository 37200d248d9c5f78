package workspace

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/treepath"
	"github.com/agentspec/agentspec/runner/internal/history"
	"github.com/agentspec/agentspec/runner/internal/pack"
	"github.com/agentspec/agentspec/runner/internal/store"
	"github.com/agentspec/agentspec/runner/internal/volume"
)

// A Parent is the run that a fork starts from. Nothing of its sandbox is read.
type Parent struct {
	*Baseline
	Store store.Store
	// Head and OnBranch are the user's commit and branch when it began, if there were any.
	Head, OnBranch string
}

// ForkOf returns the source of the files that parent's sandbox first got, under the ignore rules that it had.
// A fork starts from the same snapshot if it can. Otherwise the files are written to scratch, which the caller removes.
func (s Source) ForkOf(ctx context.Context, parent Parent, scratch string) (Source, error) {
	s.parent = &parent
	s.Checkout = &Checkout{dir: s.Dir, git: s.Repo.User()}
	way := s.way(parent.manifest.files)
	suits := way == Spare || way == Overlay && !parent.manifest.NoWhiteouts
	if parent.manifest.Base != "" && suits {
		return s, nil
	}
	s.Way = nil
	s.Checkout.dir = scratch
	return s, parent.writeFiles(ctx, scratch)
}

func isLarge(files []file) bool {
	var size int64
	for i := range files {
		size += files[i].stamp.Size
	}
	return len(files) > volume.ManyFiles || size > volume.ManyBytes
}

// selectHistory returns the refs that the spec grants. Those that the parent had are where they were for it.
func (p *Parent) selectHistory(ctx context.Context, src Source) (*history.Selection, error) {
	head, branch := store.OID(p.Head), p.OnBranch
	if p.History != nil {
		head, branch = p.History.Head, p.Branch
	} else if p.Tip != p.Commit || head == "" { // The first release recorded no more of a history.
		branch = p.Branch
	}
	refs, err := history.Select(ctx, src.Repo, "refs/heads/"+branch, head, src.Spec.Branches)
	if err != nil {
		return nil, advice.Wrap(err, "a fork needs the commit at which its parent began, and the branches that the spec names")
	}
	refs.Branch = branch // The user may have deleted it.
	if p.History == nil {
		return refs, nil
	}
	return refs, refs.Pin(ctx, p.History.Branches)
}

// header returns that of the parent's baseline, so that the fork's has the same name.
// An agent may know a repository by its first commit, and look there for its conversations, as opencode does.
func (p *Parent) header() pack.Header {
	h := pack.Header{Time: time.Unix(p.manifest.Dated, 0), Message: baselineMessage}
	if p.manifest.Dated == 0 { // This is how the first release wrote it.
		h.Message = "Baseline"
	}
	return h
}

func (p *Parent) snapshot() (string, *manifest, error) {
	entry := cmp.Or(p.Snapshot, filepath.Dir(p.Listed))
	return filepath.Join(string(p.Store), entry), p.manifest, nil
}

// list takes the place of the function of that name.
func (p *Parent) list(src Source) (*Baseline, []file, error) {
	exclude := Rules{Global: []byte(strings.Join(src.Spec.Exclude, "\n")), IgnoreCase: p.Exclude.IgnoreCase}
	b := &Baseline{Version: baselineVersion, Rules: p.Rules, Exclude: exclude}
	if src.Way != nil {
		return b, p.manifest.files, nil
	}
	files := make([]file, len(p.manifest.files))
	for i := range files {
		files[i].path = p.manifest.files[i].path
	}
	l := listing{Source: src, began: time.Now()}
	return b, files, l.stat(files)
}

// writeFiles fills dir from the store, with the permissions and the times that the files had.
func (p *Parent) writeFiles(ctx context.Context, dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	blobs, err := p.Store.Reader(ctx)
	if err != nil {
		return err
	}
	defer blobs.Close()
	for i := range p.manifest.files {
		f := &p.manifest.files[i]
		blob := store.OID(p.manifest.Format.Hex(f.blob.ID))
		if err := writeFile(filepath.Join(dir, f.path), f, blobs, blob); err != nil {
			return err
		}
	}
	return nil
}

func writeFile(name string, f *file, blobs *store.Reader, blob store.OID) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return err
	}
	if f.mode&fs.ModeSymlink != 0 {
		target, err := blobs.Text(blob)
		if err != nil {
			return err
		}
		return os.Symlink(target, name)
	}
	out, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	err = blobs.Copy(out, blob)
	if err == nil {
		err = out.Chmod(f.mode.Perm() | 0o400)
	}
	if err := errors.Join(err, out.Close()); err != nil {
		return err
	}
	modified := time.Unix(0, f.modified)
	return os.Chtimes(name, modified, modified)
}

// Exceeds is [Baseline.Exceeds] for a fork, which also gets files at some further paths.
func (p Parent) Exceeds(ctx context.Context, spec plan.Workspace, paths []string) (string, error) {
	given := *p.Baseline
	given.Included = nil // A fork gets only those that its own spec includes.
	given.Synced = maps.Clone(p.Synced)
	for _, path := range paths {
		given.Sync(path)
	}
	return given.Exceeds(ctx, spec, p.Store)
}

// Inherit notes those of a fork's further files that its parent had from the user, so that no rule ignores them.
func (b *Baseline) Inherit(parent Parent, paths []string) {
	for _, path := range paths {
		if parent.Synced[treepath.Path(path)] {
			b.Sync(path)
		}
	}
}
