package convert

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// probeText is given to a filter in the place of a file.
const probeText = "agentspec checks that this filter reads its input\n"

// mayReadDisk reports whether the filter learns which file it cleans. It can then read the user's version
// from the work tree, as git-annex does. Git-lfs is known not to.
func (f filter) mayReadDisk() bool {
	if process := f["process"]; process != "" {
		return !isLFS(process)
	}
	return strings.Contains(f["clean"], "%f") && !isLFS(f["clean"])
}

// checkReadsInput refuses a file that its filter has stored, if the filter makes the same of other bytes.
// Each path is tried once. A filter that fails on those bytes has read them.
func (c *Converter) checkReadsInput(ctx context.Context, t tree, path, name string, stored store.Entry) error {
	if !c.filters[name].mayReadDisk() || c.readsInput[path] {
		return nil
	}
	out, err := t.Output(ctx, strings.NewReader(probeText), "hash-object", "-w", "--stdin", "--path="+path)
	probe := store.Entry{Mode: stored.Mode, OID: store.OID(strings.TrimSpace(out))}
	if err == nil && (probe == stored || c.checkOutAlike(ctx, path, probe, stored)) {
		return fmt.Errorf("its filter %s ignores its input, as one does that reads your own file from the disk", text.Name(name))
	}
	c.readsInput[path] = true
	return ctx.Err()
}

// checkOutAlike reports whether two stored versions of a file give the same bytes, as they can if a filter adds a salt.
func (c *Converter) checkOutAlike(ctx context.Context, path string, a, b store.Entry) bool {
	hash := func(content *os.File, size int64) (store.OID, error) { return store.Hash(content, size, a.OID) }
	first, err := c.CheckOut(ctx, map[string]store.Entry{path: a}, hash)
	if err != nil {
		return false
	}
	second, err := c.CheckOut(ctx, map[string]store.Entry{path: b}, hash)
	return err == nil && first[path] == second[path]
}
