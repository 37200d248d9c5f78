package runner

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/internal/inside"

	securejoin "github.com/cyphar/filepath-securejoin"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/fsutil"
	"github.com/agentspec/agentspec/targets/artifact"
)

// A view is the sandbox's file tree as the host can see it, a layer for each mount.
type view []layer

type layer struct {
	at, source string
	readOnly   bool
}

// find returns the topmost layer that holds a path of the sandbox, and the path on the host.
func (v view) find(path string) (layer, string) {
	for _, l := range slices.Backward(v) {
		if fsutil.Within(path, l.at) {
			return l, filepath.Join(l.source, path[len(l.at):])
		}
	}
	return layer{}, ""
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
// of the image, the workspace and other mounts, and returns those that lie in the
// workspace. It refuses one that would have to be made in a read-only directory
// of the host: runsc makes it there for real.
func mountPoints(job Job, h artifact.Host, root, workspace string) (inWorkspace []string, err error) {
	v := view{{at: "/", source: root}, {at: inside.Workspace, source: workspace}}
	for at, source := range h.Paths {
		v = append(v, layer{at, source, true})
	}
	mounts := job.Artifact.Run.Mounts
	order := make([]int, len(mounts))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(mounts[a].Path, mounts[b].Path) })
	for _, i := range order {
		m := mounts[i]
		at, err := securejoin.SecureJoinVFS("/", m.Path, v)
		if err != nil {
			return nil, err
		}
		under, onHost := v.find(at)
		if _, err := os.Lstat(onHost); err != nil && under.readOnly {
			return nil, diag.List{job.Artifact.Source.AtLabel(m.Field,
				fmt.Sprintf("cannot mount at %q: it lies in the read-only %s, and %s does not exist", m.Path, under.at, onHost),
				`choose a path such as "/opt/tool", and add it to PATH in env if it holds programs`)}
		}
		if rel, ok := strings.CutPrefix(at, inside.Workspace+"/"); ok {
			inWorkspace = append(inWorkspace, rel)
		}
		v = append(v, layer{at, h.Source(m), m.Mode == plan.ReadOnly})
	}
	return inWorkspace, nil
}
