package spec

import (
	"path/filepath"
	"strings"

	"github.com/agentspec/agentspec/internal/base/fsutil"
)

// HostPath returns the real path for one that the spec gives.
func (s *Spec) HostPath(p, home string) string { return hostPath(p, s.Workspace, home) }

func hostPath(p, dir, home string) string { return fsutil.RealPath(Spelled(p, dir, home)) }

// Spelled makes a host path absolute, from dir or home, and follows no symlink.
func Spelled(p, dir, home string) string {
	if rest, ok := strings.CutPrefix(p, "~/"); ok {
		return filepath.Join("/", home, rest)
	}
	if filepath.IsAbs(p) {
		return p
	}
	return filepath.Join(dir, p)
}

// LockPath returns the path of the spec's lock: agent.lock for agent.cue.
func (s *Spec) LockPath() string { return strings.TrimSuffix(s.Path, ".cue") + ".lock" }
