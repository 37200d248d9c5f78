package runner

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/internal/wire/inside"

	securejoin "github.com/cyphar/filepath-securejoin"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/runner/internal/volume"
)

// A view is the sandbox's file tree as the host can see it, a layer for each mount.
type view []mounted

type mounted struct {
	at       string
	sources  []string // several for an overlay
	readOnly bool
	volume   bool
}

// find returns the topmost mount that holds a path of the sandbox, and the path on the host.
func (v view) find(path string) (m mounted, onHost string) {
	for _, m = range slices.Backward(v) {
		if fsutil.Within(path, m.at) {
			break
		}
	}
	for _, source := range m.sources {
		onHost = filepath.Join(source, path[len(m.at):])
		if _, err := os.Lstat(onHost); err == nil {
			break
		}
	}
	return m, onHost
}

func (v view) Lstat(path string) (fs.FileInfo, error) {
	_, onHost := v.find(filepath.Clean(path))
	return os.Lstat(onHost)
}

func (v view) Readlink(path string) (string, error) {
	_, onHost := v.find(filepath.Clean(path))
	return os.Readlink(onHost)
}

// mountPoints follows each mount's path as the runtime will, through the symlinks
// of the image, the workspace and other mounts, and returns those that lie in each
// volume, by its path. It refuses one that would have to be made in a read-only directory
// of the host: runsc makes it there for real.
func (at site) mountPoints(a *artifact.Artifact) (map[string][]string, error) {
	v := view{{at: "/", sources: []string{cmp.Or(at.imageDir, filepath.Join(at.dir, artifact.RootDir))}}}
	binds := a.Run.Binds(at.dir, at.host.Source)
	if at.launch.CopyRoot { // a daemon would make its mount points as root
		v[0].sources = []string{filepath.Join(at.dir, artifact.RootDir)}
		if err := at.ownPoints(v[0].sources[0], binds); err != nil {
			return nil, err
		}
	}
	for path, source := range at.host.Paths {
		v = append(v, mounted{at: path, sources: []string{source}, readOnly: true})
	}
	within, paths := map[string][]string{}, map[string]string{}
	for _, b := range binds {
		point, err := securejoin.SecureJoinVFS("/", b.Path, v)
		if err != nil {
			return nil, err
		}
		under, onHost := v.find(point)
		_, absent := os.Lstat(onHost)
		if absent != nil && under.readOnly {
			field := diag.Field("caches")
			if i := slices.IndexFunc(a.Run.Mounts, func(m plan.Mount) bool { return m.Path == b.Path }); i >= 0 {
				field = a.Run.Mounts[i].Field
			}
			return nil, diag.List{a.Source.AtLabel(field, fmt.Sprintf("cannot mount at %q: it lies in the read-only %s, and %s does not exist", b.Path, under.at, onHost),
				`choose a path such as "/opt/tool", and add it to PATH in env if it holds programs`)}
		}
		if rel, ok := strings.CutPrefix(point, under.at+"/"); ok && under.volume {
			within[paths[under.at]] = append(within[paths[under.at]], rel)
			if absent != nil && at.launch.Root == "" { // an engine would make them as root
				if err := makePoint(under.sources[0], rel, at.host.Files[b.Source]); err != nil {
					return nil, err
				}
			}
		}
		sources := []string{b.Source}
		if dir := volume.Dir(b.Source); b.Volume && dir.Layered() {
			sources = []string{dir.Top(), dir.Lower(0), dir.Lower(1)}
		}
		v, paths[point] = append(v, mounted{point, sources, b.ReadOnly, b.Volume}), b.Path
	}
	return within, nil
}

func (at site) ownPoints(root string, binds []artifact.Bind) error {
	dirs := []string{inside.GuestDir, path.Dir(inside.SecretsDir)}
	for _, b := range binds {
		dirs = append(dirs, path.Dir(b.Path))
	}
	for _, dir := range dirs {
		resolved, err := securejoin.SecureJoin(root, dir)
		if err == nil {
			err = os.MkdirAll(resolved, 0o755)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func makePoint(top, rel string, file bool) error {
	if !file {
		_, err := volume.MakeDir(top, rel)
		return err
	}
	dir, err := volume.MakeDir(top, filepath.Dir(rel))
	if err != nil {
		return err
	}
	return fsutil.Create(filepath.Join(dir, filepath.Base(rel)), strings.NewReader(""), 0o644)
}
