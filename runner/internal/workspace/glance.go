package workspace

import (
	"context"
	"os"
	"slices"
	"time"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/runner/internal/store"
	"github.com/agentspec/agentspec/runner/internal/volume"
)

// A Glance tells from the files' metadata alone whether a sandbox's workspace has changed.
type Glance struct {
	Head store.OID // Head is the commit that the sandbox's own repository is at.

	whole   bool // All of the workspace could be listed.
	deleted []string
	// These files may differ from the baseline. One that could change and keep its stamp has the zero stamp.
	touched map[string]fsutil.Stamp
}

// SameAs reports whether nothing has changed since an earlier glance.
func (g Glance) SameAs(earlier Glance) bool {
	for path := range g.touched {
		if !g.HasAsBefore(earlier, path) {
			return false
		}
	}
	sameFiles := len(g.touched) == len(earlier.touched) && slices.Equal(g.deleted, earlier.deleted)
	return g.whole && earlier.whole && g.Head == earlier.Head && sameFiles
}

// HasAsBefore reports whether a file that may differ from the baseline has not changed since an earlier glance.
func (g Glance) HasAsBefore(earlier Glance, path string) bool {
	stamp := g.touched[path]
	return stamp != fsutil.Stamp{} && stamp == earlier.touched[path]
}

// Glance looks at the workspace of a sandbox that is running. If it cannot, the result is like no other.
func (b *Baseline) Glance(ctx context.Context, dir volume.Dir, s store.Store) Glance {
	began := time.Now()
	root, err := os.OpenRoot(dir.Top())
	if err != nil {
		return Glance{}
	}
	defer root.Close()
	g := Glance{Head: b.headOf(root)}
	sc := b.newScan(s)
	defer sc.close()
	sc.live = true
	sc.layered = dir.Layered()
	if !sc.layered {
		sc.replaced = []string{""}
	}
	if err := sc.walk(ctx, nil, root, ""); err != nil {
		return g
	}
	g.whole = true
	g.deleted = sc.deleted()
	g.touched = make(map[string]fsutil.Stamp, len(sc.touched))
	for _, p := range sc.touched {
		g.touched[p] = settledStamp(root, p, began)
	}
	return g
}

func settledStamp(root *os.Root, path string, now time.Time) fsutil.Stamp {
	info, err := root.Lstat(path)
	if err != nil {
		return fsutil.Stamp{}
	}
	stamp := fsutil.StampOf(info)
	if stamp.Changed > now.Add(-tickOf(stamp)).UnixNano() {
		return fsutil.Stamp{}
	}
	return stamp
}

// Assume has [Baseline.Record] take some files for versions that the store has, and not read them.
func (b *Baseline) Assume(files map[string]store.Entry) { b.assumed = files }

// Packs names the packs that hold the baseline's blobs.
func (b *Baseline) Packs() []string { return b.manifest.Shards }
