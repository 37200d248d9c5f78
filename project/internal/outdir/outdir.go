// Package outdir writes artifacts to disk, and compares them with what is there.
package outdir

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/targets"
)

const maxFileSize = 64 << 20

// A Dir holds a directory for each target. Base is the user's choice. What lies
// below it may have arrived with a clone, so no symlink there is followed.
type Dir struct{ Base, Sub string }

const (
	ownDir    = ".agentspec"
	usualSpec = "agent.cue"
)

// Beside returns the directory for the artifacts of the spec of some name in dir. No two specs have the same.
func Beside(dir, spec string) Dir {
	own := Dir{Base: dir, Sub: filepath.Join(ownDir, strings.TrimSuffix(spec, ".cue")+".cue")}
	_, err := os.Lstat(own.Path(""))
	if spec != usualSpec && (err == nil || hasOtherSpec(dir, spec)) {
		return own
	}
	return Dir{Base: dir, Sub: ownDir}
}

// hasOtherSpec reports whether dir has a file that may be another spec.
func hasOtherSpec(dir, spec string) bool {
	entries, _ := os.ReadDir(dir) // If it cannot be read, neither can the spec.
	return slices.ContainsFunc(entries, func(e os.DirEntry) bool {
		return strings.HasSuffix(e.Name(), ".cue") && e.Name() != spec && e.Name() != "policy.cue"
	})
}

// isOtherSpecs reports whether an entry of d holds the artifacts of a spec that lies beside this one.
func (d Dir) isOtherSpecs(name string) bool {
	stem, named := strings.CutSuffix(name, ".cue")
	exists := func(spec string) bool {
		info, err := os.Lstat(filepath.Join(d.Base, spec))
		return err == nil && info.Mode().IsRegular()
	}
	return d.Sub == ownDir && named && name != usualSpec && (exists(name) || exists(stem))
}

// Built lists the targets that have a directory in d.
func (d Dir) Built() (names []plan.Target) {
	for _, t := range targets.All() {
		if _, err := os.Lstat(d.Path(t.Name)); err == nil {
			names = append(names, t.Name)
		}
	}
	return names
}

// Former returns where the spec's artifacts lie if they were built while it was alone in its directory.
// It reports false if d is that place, or if what lies there is agent.cue's.
func (d Dir) Former() (Dir, bool) {
	_, err := os.Lstat(filepath.Join(d.Base, usualSpec))
	return Dir{Base: d.Base, Sub: ownDir}, err != nil && filepath.Dir(d.Sub) == ownDir
}

// Path returns the directory of one target.
func (d Dir) Path(t plan.Target) string { return filepath.Join(d.Base, d.Sub, string(t)) }

// Write puts the files of a in its target's directory. In agentspec's own Sub
// directory, it also removes any others.
func (d Dir) Write(a *targets.Artifact) error {
	dir := d.Path(a.Target)
	if p := d.obstacleTo(a); p != "" {
		return advice.Errorf("remove it", "%s is not a directory", p)
	}
	for _, sub := range directories(a) {
		if err := os.MkdirAll(filepath.Join(dir, sub), 0o777); err != nil {
			return err
		}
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
	above := []string{filepath.Dir(dir), dir}
	if d.Sub != "" {
		above = slices.Insert(above, 0, filepath.Join(d.Base, ownDir))
	}
	for _, p := range above {
		if info, err := os.Lstat(p); err == nil && !info.IsDir() && p != filepath.Clean(d.Base) {
			return p
		}
	}
	return ""
}

// obstacleTo returns what stands in the place of any directory that the files of a lie in.
func (d Dir) obstacleTo(a *targets.Artifact) string {
	for _, sub := range directories(a) {
		if p := d.obstacle(filepath.Join(d.Path(a.Target), sub)); p != "" {
			return p
		}
	}
	return ""
}

// directories lists those that the files of a lie in, each before those within it. The first is ".".
func directories(a *targets.Artifact) []string {
	dirs := []string{"."}
	for name := range a.Files {
		for dir := filepath.Dir(name); dir != "."; dir = filepath.Dir(dir) {
			dirs = append(dirs, dir)
		}
	}
	slices.Sort(dirs)
	return slices.Compact(dirs)
}

// extra lists all in a target's directory that is not part of a.
func (d Dir) extra(a *targets.Artifact) (paths []string) {
	if d.Sub == "" {
		return nil
	}
	dirs := directories(a)
	for _, dir := range dirs {
		entries, _ := os.ReadDir(filepath.Join(d.Path(a.Target), dir))
		for _, e := range entries {
			name := filepath.Join(dir, e.Name())
			if a.Files[name] == nil && !slices.Contains(dirs, name) {
				paths = append(paths, filepath.Join(d.Path(a.Target), name))
			}
		}
	}
	return paths
}
