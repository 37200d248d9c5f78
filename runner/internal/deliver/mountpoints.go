package deliver

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/wire/inside"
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

// MountPoints follows each mount's path as the runtime will, through the symlinks
// of the image, the workspace and other mounts, and returns those that lie in each
// volume, by its path. It refuses one that would have to be made in a read-only directory
// of the host: runsc makes it there for real.
func (at *Site) MountPoints() (map[string][]string, error) {
	v := view{{at: "/", sources: []string{cmp.Or(at.ImageDir, filepath.Join(at.Dir, artifact.RootDir))}}}
	binds := at.Artifact.Run.Binds(at.Dir, at.Host.Source)
	if at.Launch.CopyRoot { // a daemon would make its mount points as root
		v[0].sources = []string{filepath.Join(at.Dir, artifact.RootDir)}
		if err := makeParents(v[0].sources[0], binds); err != nil {
			return nil, err
		}
	}
	for path, source := range at.Host.Paths {
		v = append(v, mounted{at: path, sources: []string{source}, readOnly: true})
	}
	within := map[string][]string{}
	paths := map[string]string{} // as the spec has them, by where they lead
	for _, b := range binds {
		point, err := securejoin.SecureJoinVFS("/", b.Path, v)
		if err != nil {
			return nil, err
		}
		under, onHost := v.find(point)
		_, absent := os.Lstat(onHost)
		if absent != nil && under.readOnly {
			return nil, at.refuseMountPoint(b.Path, under.at, onHost)
		}
		if rel, ok := strings.CutPrefix(point, under.at+"/"); ok && under.volume {
			within[paths[under.at]] = append(within[paths[under.at]], rel)
			if absent != nil && at.Launch.Root == "" { // an engine would make them as root
				if err := makePoint(under.sources[0], rel, at.Host.Files[b.Source]); err != nil {
					return nil, err
				}
			}
		}
		sources := []string{b.Source}
		if dir := volume.Dir(b.Source); b.Volume && dir.Layered() {
			sources = []string{dir.Top(), dir.Lower(0), dir.Lower(1)}
		}
		v = append(v, mounted{point, sources, b.ReadOnly, b.Volume})
		paths[point] = b.Path
	}
	return within, nil
}

func (at *Site) refuseMountPoint(point, readOnly, onHost string) error {
	field := diag.Field("caches")
	for _, m := range at.Artifact.Run.Mounts {
		if m.Path == point {
			field = m.Field
			break
		}
	}
	message := fmt.Sprintf("cannot mount at %q: it lies in the read-only %s, and %s does not exist", point, readOnly, onHost)
	const hint = `choose a path such as "/opt/tool", and add it to PATH in env if it holds programs`
	return diag.List{at.Artifact.Source.AtLabel(field, message, hint)}
}

// makeParents makes, as this user, the directories of a copied root in which mount points will lie.
func makeParents(root string, binds []artifact.Bind) error {
	parents := []string{inside.GuestDir, path.Dir(inside.SecretsDir)}
	for _, b := range binds {
		parents = append(parents, path.Dir(b.Path))
	}
	for _, dir := range parents {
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
