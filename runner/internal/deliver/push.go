package deliver

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/fetch/image"
)

// push puts the image in the launch's registry, unless it is there, and returns its digest.
// That is computed here and never learnt from a tag, which anyone who may push could move.
func (at *Site) push(ctx context.Context) (plan.Digest, error) {
	l := at.Launch.Load
	memo := at.loadedFile() + ".digest"
	stored := func() (plan.Digest, bool) {
		d, err := os.ReadFile(memo)
		return plan.Digest(d), err == nil && image.Stored(ctx, l.Registry, plan.Digest(d))
	}
	if d, ok := stored(); ok {
		return d, nil
	}
	lock, err := fsutil.Lock(ctx, at.ImageDir+".lock")
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if d, ok := stored(); ok {
		return d, nil
	}
	at.notifyf("pushing %s, with agentspec's guest, to %s", at.Artifact.Run.Image.Ref, l.Registry)
	scratch, err := os.MkdirTemp(at.Dir, "packing")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(scratch)
	img, err := packImage(scratch, at)
	if err != nil {
		return "", err
	}
	d, err := image.Push(ctx, l.Registry, img)
	if err != nil {
		return "", fmt.Errorf("cannot push the image to %s: %w", l.Registry, err)
	}
	if err := os.MkdirAll(filepath.Dir(memo), 0o700); err != nil {
		return "", err
	}
	return d, os.WriteFile(memo, []byte(d), 0o600)
}
