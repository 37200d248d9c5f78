package artifact

import (
	"path"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/plan"
)

// A Volume is a writable directory of the sandbox that the runner keeps for it.
type Volume struct {
	Kind   VolumeKind `json:"kind"`
	Path   string     `json:"path"`
	Dir    string     `json:"dir"`              // within the sandbox's directory
	Source string     `json:"source,omitempty"` // the source of a copy, as in [plan.Mount]
}

// A VolumeKind says what a volume starts with, and what becomes of it.
type VolumeKind string

// The kinds of volume.
const (
	WorkspaceVolume VolumeKind = "workspace"
	HomeVolume      VolumeKind = "home"
	CacheVolume     VolumeKind = "cache"
	CopyVolume      VolumeKind = "copy"
	DataVolume      VolumeKind = "data" // a service's, which starts with what its image has there
)

// Places returns the path of each volume and mount.
func (r Run) Places() (paths []string) {
	for _, v := range r.Volumes {
		paths = append(paths, v.Path)
	}
	for _, m := range r.Mounts {
		paths = append(paths, m.Path)
	}
	return paths
}

// A Bind shows a path of the host in the sandbox.
type Bind struct {
	Source, Path string
	ReadOnly     bool
	Volume       bool
}

// Binds returns the volumes, which lie in dir, and the mounts, each before those that lie in it.
func (r Run) Binds(dir string, source func(plan.Mount) string) (binds []Bind) {
	for _, v := range r.Volumes {
		binds = append(binds, Bind{Source: path.Join(dir, v.Dir), Path: v.Path, Volume: true})
	}
	for _, m := range r.Mounts {
		binds = append(binds, Bind{Source: source(m), Path: m.Path, ReadOnly: !m.Writable()})
	}
	slices.SortStableFunc(binds, func(a, b Bind) int { return strings.Compare(a.Path, b.Path) })
	return binds
}
