package apply

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/treepath"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// fewFiles is how many files are flushed one by one. For more, flushing the whole file system is quicker.
const fewFiles = 64

// Write carries out the steps of a plan, and leaves a journal at journalFile.
// The caller then stores that the transaction has happened, or does not, and in either case calls [Recover].
func (p *Plan) Write(ctx context.Context, journalFile string, t Transaction) error {
	j, err := p.stage(ctx, journalFile, t)
	if err != nil {
		return err
	}
	for i := range p.steps {
		if err := p.swap(j, i); err != nil {
			return err
		}
	}
	if len(p.steps) > fewFiles {
		return p.flushFileSystems(j)
	}
	for _, s := range p.steps {
		// Not every file system can flush a directory.
		_ = fsutil.Sync(path.Join(p.tree.root.Name(), p.tree.existingParent(s.path)))
	}
	return nil
}

func (p *Plan) flushFileSystems(j *journal) error {
	for _, stage := range j.stages() {
		if err := fsutil.SyncFS(path.Join(p.tree.root.Name(), stage)); err != nil {
			return err
		}
	}
	return nil
}

// stage writes each new file into a directory of the work tree, from which a rename can place it.
func (p *Plan) stage(ctx context.Context, journalFile string, t Transaction) (*journal, error) {
	j := &journal{Version: journalVersion, Transaction: t, Stage: ".agentspec-apply-" + strings.ToLower(rand.Text()[:8])}
	steps := p.locateSteps(j)
	// It is saved first without steps, so that the directories are removed after a crash.
	if err := j.save(journalFile); err != nil {
		return nil, err
	}
	for _, stage := range j.stages() {
		if err := p.tree.root.Mkdir(stage, 0o700); err != nil {
			return nil, err
		}
		if err := p.tree.root.WriteFile(path.Join(stage, ".gitignore"), []byte("*\n"), 0o600); err != nil {
			return nil, err
		}
	}
	j.Steps = steps
	for i, s := range p.steps {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if s.new.Mode == store.Absent {
			continue
		}
		info, err := p.stageFile(s, j.newFile(i), string(steps[i].Existing))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", s.path, err)
		}
		steps[i].New = new(fingerprintOf(info))
	}
	if len(p.steps) > fewFiles {
		if err := p.flushFileSystems(j); err != nil {
			return nil, err
		}
	}
	return j, j.save(journalFile)
}

// locateSteps returns where each step takes place, and adds the mount points among those places to j.
func (p *Plan) locateSteps(j *journal) []journalStep {
	mounts := mountFinder{tree: p.tree, unused: j.Stage, tops: map[string]string{}}
	steps := make([]journalStep, len(p.steps))
	for i, s := range p.steps {
		existing := p.tree.existingParent(s.path)
		steps[i] = journalStep{Path: treepath.Path(s.path), Existing: treepath.Path(existing)}
		mount := treepath.Path(mounts.topOf(existing))
		if mount == "." {
			continue
		}
		steps[i].Mount = mount
		if !slices.Contains(j.Mounts, mount) {
			j.Mounts = append(j.Mounts, mount)
		}
	}
	return steps
}

func (p *Plan) stageFile(s step, name, parent string) (fs.FileInfo, error) {
	var err error
	if s.new.Mode == store.Symlink {
		err = p.stageSymlink(s, name)
	} else {
		err = p.stageContent(s, name)
	}
	if err != nil {
		return nil, err
	}
	like := s.old
	if like == nil {
		like, _ = p.tree.root.Lstat(parent)
	}
	p.copyOwner(name, like)
	return p.tree.root.Lstat(name)
}

func (p *Plan) stageSymlink(s step, name string) error {
	target, err := p.blobs.Text(s.new.OID)
	if err != nil {
		return err
	}
	return p.tree.root.Symlink(target, name)
}

func (p *Plan) stageContent(s step, name string) error {
	perm := fs.FileMode(0o666) // The umask applies.
	if s.new.Mode == store.Executable {
		perm = 0o777
	}
	f, err := p.tree.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return err
	}
	if s.merged != nil {
		_, err = io.WriteString(f, *s.merged)
	} else {
		err = p.blobs.Copy(f, s.new.OID)
	}
	if err == nil {
		err = p.copyMetadata(f, s)
	}
	if err == nil && len(p.steps) <= fewFiles {
		err = f.Sync()
	}
	return errors.Join(err, f.Close())
}

// swap moves the old file of step i out and the new one in.
func (p *Plan) swap(j *journal, i int) error {
	s := p.steps[i]
	now, obstacle, err := p.tree.lstat(s.path)
	if err != nil {
		return err
	}
	same := obstacle == "" && (now == nil) == (s.old == nil)
	if same && now != nil && now.IsDir() {
		other, err := p.tree.remainingFile(s.path, nil)
		same = other == "" && err == nil
	} else if same && now != nil {
		same = fingerprintOf(now) == fingerprintOf(s.old)
	}
	if !same {
		return advice.Errorf("try again", "%s changed while the files were being written", s.path)
	}
	if now != nil {
		if err := p.tree.root.Rename(s.path, j.oldFile(i)); err != nil {
			return err
		}
	}
	if s.new.Mode == store.Absent {
		return nil
	}
	if err := p.makeParents(s.path, string(j.Steps[i].Existing)); err != nil {
		return err
	}
	return p.tree.root.Rename(j.newFile(i), s.path)
}

// makeParents makes the directories between an existing one and name.
func (p *Plan) makeParents(name, existing string) error {
	if err := p.tree.root.MkdirAll(path.Dir(name), 0o777); err != nil {
		return err
	}
	like, _ := p.tree.root.Lstat(existing)
	for dir := path.Dir(name); dir != existing; dir = path.Dir(dir) {
		p.copyOwner(dir, like)
		perm, ok := p.options.Perms[treepath.Path(dir)]
		if !ok {
			continue
		}
		if err := p.tree.root.Chmod(dir, perm); err != nil {
			return err
		}
	}
	return nil
}
