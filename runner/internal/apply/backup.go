package apply

import (
	"context"
	"io"
	"io/fs"
	"path"
	"strings"

	"github.com/agentspec/agentspec/internal/base/treepath"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// A Backup is what it takes to undo a plan.
type Backup struct {
	// Before and After are commits of the store. They hold just the files that the plan writes or deletes.
	Before store.OID `json:"before"`
	After  store.OID `json:"after"`
	Perms  Perms     `json:"perms,omitempty"`
}

// Perms holds permissions that a commit cannot, by path. A private file that is deleted must come back private.
type Perms = treepath.Map[fs.FileMode]

// Backup stores the files that p replaces and those that it writes, and flushes the store to the disk.
func (p *Plan) Backup(ctx context.Context) (b Backup, err error) {
	b.Before, err = p.commitEach(ctx, p.storeOld)
	if err != nil {
		return b, err
	}
	b.After, err = p.commitEach(ctx, storeNew)
	if err != nil {
		return b, err
	}
	b.Perms = p.lostPerms()
	return b, p.store.Sync()
}

func (p *Plan) commitEach(ctx context.Context, put func(store.Writer, step) error) (store.OID, error) {
	return p.store.Commit(ctx, "", func(w store.Writer) error {
		for _, s := range p.steps {
			if err := put(w, s); err != nil {
				return err
			}
		}
		return nil
	})
}

func (p *Plan) storeOld(w store.Writer, s step) error {
	if s.here.Mode == store.Absent {
		return nil
	}
	if size, known := p.sizes[s.here.OID]; known && size >= 0 {
		w.Set(s.path, s.here)
		return nil
	}
	return p.tree.read(s.path, s.old, func(r io.Reader) error { return w.Put(s.path, s.here.Mode, s.old.Size(), r) })
}

func storeNew(w store.Writer, s step) error {
	if s.merged != nil {
		return w.Put(s.path, s.new.Mode, int64(len(*s.merged)), strings.NewReader(*s.merged))
	}
	if s.new.Mode != store.Absent {
		w.Set(s.path, s.new)
	}
	return nil
}

// lostPerms returns the permissions of the files whose mode changes, and of the directories that deletions may empty.
func (p *Plan) lostPerms() Perms {
	perms := Perms{}
	for _, s := range p.steps {
		if s.here.Mode.IsFile() && s.new.Mode != s.here.Mode {
			perms[treepath.Path(s.path)] = s.old.Mode().Perm()
		}
		if s.new.Mode != store.Absent {
			continue
		}
		for dir := path.Dir(s.path); dir != "." && perms[treepath.Path(dir)] == 0; dir = path.Dir(dir) {
			if info, err := p.tree.root.Lstat(dir); err == nil {
				perms[treepath.Path(dir)] = info.Mode().Perm()
			}
		}
	}
	return perms
}
