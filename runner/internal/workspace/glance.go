package workspace

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"time"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/runner/internal/store"
	"github.com/agentspec/agentspec/runner/internal/volume"
)

// A Glance tells from the files' metadata alone whether a sandbox's workspace has changed.
type Glance struct {
	Head store.OID // Head is the commit that the sandbox's own repository is at.

	stamps  [sha256.Size]byte
	settled bool // No file could change and keep its stamp.
}

// SameAs reports whether nothing has changed since an earlier glance.
func (g Glance) SameAs(earlier Glance) bool {
	return earlier.settled && g.Head == earlier.Head && g.stamps == earlier.stamps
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
	g.settled = true
	sum := sha256.New()
	fmt.Fprintf(sum, "%q\n", sc.deleted())
	for _, p := range sc.touched {
		info, err := root.Lstat(p)
		if err != nil {
			return Glance{Head: g.Head}
		}
		stamp := fsutil.StampOf(info)
		fmt.Fprintf(sum, "%q %v %d\n", p, stamp, info.ModTime().UnixNano())
		g.settled = g.settled && stamp.Changed < began.Add(-tickOf(stamp)).UnixNano()
	}
	sum.Sum(g.stamps[:0])
	return g
}

// Packs names the packs that hold the baseline's blobs.
func (b *Baseline) Packs() []string { return b.manifest.Shards }
