package history

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/agentspec/agentspec/internal/base/debug"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/runner/internal/pool"
)

const (
	cachedFile    = "layers.json"
	cachedVersion = 1
	maxLayers     = 24 // Past this many, all but the first are packed again as one.
)

// cached describes an entry of the pool, which holds the packs of the last copy. It holds no ref.
type cached struct {
	Version int
	Extent  string
	Layers  []layer
}

// extent stands for how much of its history the user's repository has.
// That changes when a shallow clone is deepened, and when a partial clone fetches.
func (c *copier) extent(shallow []byte) string {
	sum := sha256.New()
	sum.Write(shallow)
	fetched, _ := filepath.Glob(filepath.Join(fsutil.QuoteGlob(packDir(c.repo.CommonDir)), "*.promisor")) // The pattern is well formed.
	for _, file := range fetched {
		fmt.Fprintln(sum, filepath.Base(file))
	}
	return hex.EncodeToString(sum.Sum(nil))
}

// addCommitsThrough is [copier.addCommits], starting from the packs in a pool and leaving its own there.
func (c *copier) addCommitsThrough(ctx context.Context, dir, extent string) error {
	p, err := pool.Open(ctx, dir)
	if err != nil {
		return err
	}
	defer p.Close()
	old := c.reuse(ctx, p.Latest(), extent)
	reused := len(c.layers)
	if err := c.addCommits(ctx); err != nil {
		return err
	}
	debug.Decide(ctx, "history", "reusedPacks", reused, "newPacks", len(c.layers)-reused)
	if reused != len(old) || reused != len(c.layers) {
		if err := c.publish(p, extent); err != nil {
			return err
		}
	}
	if p.Latest() == "" {
		return nil
	}
	if err := p.Use(p.Latest(), c.gitDir); err != nil {
		return err
	}
	return p.Sweep()
}

// reuse takes the layers of an entry, up to the first that has a commit which the selection lacks:
// one of a branch that is no longer granted, or one that was amended away. It returns all of the entry's layers.
func (c *copier) reuse(ctx context.Context, entry, extent string) []layer {
	if entry == "" {
		return nil
	}
	old, err := fsutil.ReadJSON[cached](filepath.Join(entry, cachedFile), cachedVersion, 16<<20)
	if err != nil || old.Extent != extent {
		return nil
	}
	usable := old.Layers
	if len(usable) > maxLayers {
		usable = usable[:1]
	}
	if !c.reaches(ctx, c.Tips(), tipsOf(usable)) {
		withdrawn := slices.IndexFunc(usable, func(l layer) bool { return !c.reaches(ctx, c.Tips(), l.Tips) })
		usable = usable[:max(withdrawn, 0)]
	}
	for _, l := range usable {
		if l.link(entry, packDir(c.gitDir)) != nil {
			break // The rest is packed again.
		}
		c.layers = append(c.layers, l)
	}
	return old.Layers
}

func (c *copier) publish(p *pool.Pool, extent string) error {
	entry, err := p.Add()
	if err != nil {
		return err
	}
	for _, l := range c.layers {
		if err := l.link(packDir(c.gitDir), entry); err != nil {
			return err
		}
	}
	if err := fsutil.WriteJSON(filepath.Join(entry, cachedFile), cached{cachedVersion, extent, c.layers}, 0o600); err != nil {
		return err
	}
	return p.Publish(entry)
}

// link gives the layer's files a name in another directory. No sandbox can write to either.
func (l layer) link(from, to string) error {
	for _, file := range []string{l.Pack + ".pack", l.Pack + ".idx"} {
		err := os.Link(filepath.Join(from, file), filepath.Join(to, file))
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}
