// Package outdir writes artifacts to disk, and compares them with what is there.
package outdir

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/targets"
)

const maxFileSize = 64 << 20

// A Dir holds a directory for each target. Base is the user's choice. What lies
// below it may have arrived with a clone, so no symlink there is followed.
type Dir struct{ Base, Sub string }

// Path returns the directory of one target.
func (d Dir) Path(t plan.Target) string { return filepath.Join(d.Base, d.Sub, string(t)) }

// Write puts the files of a in its target's directory. In agentspec's own Sub
// directory, it also removes any others.
func (d Dir) Write(a *targets.Artifact) error {
	dir := d.Path(a.Target)
	if p := d.obstacle(dir); p != "" {
		return advice.Errorf("remove it", "%s is not a directory", p)
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	var errs []error
	for name, data := range a.Files {
		if old, err := fsutil.ReadRegular(filepath.Join(dir, name), maxFileSize); err != nil || !bytes.Equal(old, data) {
			errs = append(errs, fsutil.WriteFile(filepath.Join(dir, name), data, 0o666))
		}
	}
	for _, name := range d.extra(a) {
		errs = append(errs, os.RemoveAll(name))
	}
	return errors.Join(errs...)
}

// obstacle returns what stands in the place of a target's directory, or of the one above it.
func (d Dir) obstacle(dir string) string {
	for _, p := range []string{filepath.Dir(dir), dir} {
		if info, err := os.Lstat(p); err == nil && !info.IsDir() && p != filepath.Clean(d.Base) {
			return p
		}
	}
	return ""
}

func (d Dir) extra(a *targets.Artifact) (paths []string) {
	if d.Sub == "" {
		return nil
	}
	entries, _ := os.ReadDir(d.Path(a.Target))
	for _, e := range entries {
		if a.Files[e.Name()] == nil {
			paths = append(paths, filepath.Join(d.Path(a.Target), e.Name()))
		}
	}
	return paths
}
