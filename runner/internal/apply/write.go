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
	"strings"
	"syscall"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// fewFiles is how many files are flushed one by one. For more, flushing the whole file system is quicker.
const fewFiles = 64

// Write carries out a plan that has no conflicts, and leaves a journal at
// journalFile. The caller then stores that the apply named mark has happened,
// or does not, and in either case calls [Recover].
func (p *Plan) Write(ctx context.Context, journalFile string, mark store.OID) error {
	j, err := p.stage(ctx, journalFile, mark)
	if err != nil {
		return err
	}
	for i := range p.steps {
		if err := p.swap(j, i); err != nil {
			return err
		}
	}
	if len(p.steps) > fewFiles {
		return fsutil.SyncFS(p.root.Name())
	}
	for _, s := range p.steps {
		// Not every file system can flush a directory.
		_ = fsutil.Sync(path.Join(p.root.Name(), string(p.existingParent(s.path))))
	}
	return nil
}

// stage writes each new file into a directory of the work tree, from which a rename can place it.
func (p *Plan) stage(ctx context.Context, journalFile string, mark store.OID) (*journal, error) {
	j := &journal{Version: journalVersion, Mark: mark, Stage: ".agentspec-apply-" + strings.ToLower(rand.Text()[:8])}
	// It is saved first without steps, so that the directory is removed after a crash.
	if err := j.save(journalFile); err != nil {
		return nil, err
	}
	if err := p.root.Mkdir(j.Stage, 0o700); err != nil {
		return nil, err
	}
	if err := p.root.WriteFile(path.Join(j.Stage, ".gitignore"), []byte("*\n"), 0o600); err != nil {
		return nil, err
	}
	for i, s := range p.steps {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		entry := journalStep{Path: store.Path(s.path)}
		entry.Existing = p.existingParent(s.path)
		if s.new.Mode != store.Absent {
			info, err := p.stageFile(s, j.newFile(i), string(entry.Existing))
			if err != nil {
				return nil, fmt.Errorf("%s: %w", s.path, err)
			}
			entry.New = new(fingerprintOf(info))
		}
		j.Steps = append(j.Steps, entry)
	}
	if len(p.steps) > fewFiles {
		if err := fsutil.SyncFS(p.root.Name()); err != nil {
			return nil, err
		}
	}
	return j, j.save(journalFile)
}

func (p *Plan) existingParent(name string) store.Path {
	for name = path.Dir(name); name != "."; name = path.Dir(name) {
		if info, _, _ := lstat(p.root, name); info != nil && info.IsDir() {
			break
		}
	}
	return store.Path(name)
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
		like, _ = p.root.Lstat(parent)
	}
	p.copyOwner(name, like)
	return p.root.Lstat(name)
}

func (p *Plan) stageSymlink(s step, name string) error {
	target, err := p.blobs.Text(s.new.OID)
	if err != nil {
		return err
	}
	return p.root.Symlink(target, name)
}

// copyOwner keeps root from taking over the files of a work tree that is another user's.
func (p *Plan) copyOwner(name string, like fs.FileInfo) {
	if like == nil || os.Geteuid() != 0 {
		return
	}
	if st, ok := like.Sys().(*syscall.Stat_t); ok {
		_ = p.root.Lchown(name, int(st.Uid), int(st.Gid)) // Not every file system has owners.
	}
}

func (p *Plan) stageContent(s step, name string) error {
	perm := fs.FileMode(0o666) // The umask applies.
	if s.new.Mode == store.Executable {
		perm = 0o777
	}
	f, err := p.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return err
	}
	if s.merged != nil {
		_, err = io.WriteString(f, *s.merged)
	} else {
		err = p.blobs.Copy(f, s.new.OID)
	}
	if err == nil && s.old != nil && s.old.Mode().IsRegular() {
		err = f.Chmod(withMode(s.old.Mode().Perm(), s.new.Mode))
	}
	if err == nil && len(p.steps) <= fewFiles {
		err = f.Sync()
	}
	return errors.Join(err, f.Close())
}

// withMode returns a file's permissions with only the execute bits changed, as far as mode needs.
func withMode(perm fs.FileMode, mode store.Mode) fs.FileMode {
	switch mode {
	case store.ModeOf(perm):
		return perm
	case store.Executable:
		return perm | (perm&0o044)>>2 | 0o100 // Whoever may read the file may run it.
	default:
		return perm &^ 0o111
	}
}

// swap moves the old file of step i out and the new one in.
func (p *Plan) swap(j *journal, i int) error {
	s := p.steps[i]
	now, obstacle, err := lstat(p.root, s.path)
	if err != nil {
		return err
	}
	same := obstacle == "" && (now == nil) == (s.old == nil)
	if same && now != nil && now.IsDir() {
		other, err := remainingFile(p.root, s.path, nil)
		same = other == "" && err == nil
	} else if same && now != nil {
		same = fingerprintOf(now) == fingerprintOf(s.old)
	}
	if !same {
		return advice.Errorf("apply again", "%s changed while the changes were being applied", s.path)
	}
	if now != nil {
		if err := p.root.Rename(s.path, j.oldFile(i)); err != nil {
			return err
		}
	}
	if s.new.Mode == store.Absent {
		return nil
	}
	existing := string(j.Steps[i].Existing)
	if err := p.root.MkdirAll(path.Dir(s.path), 0o777); err != nil {
		return err
	}
	like, _ := p.root.Lstat(existing)
	for dir := path.Dir(s.path); dir != existing; dir = path.Dir(dir) {
		p.copyOwner(dir, like)
	}
	return p.root.Rename(j.newFile(i), s.path)
}
