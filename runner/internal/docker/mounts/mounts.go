// Package mounts gives containers their binds and volumes, as copies that travel in tar streams.
//
// Begin with [NewStore], and call [Store.Attach] for each container. No path of a request or of an archive is
// opened on the host: a sandbox's guest resolves it, and the store's files have names of the store's own making.
package mounts

import (
	"context"
	"io"
	"io/fs"
	"time"
)

// A Kind says where a mount's files come from. It is spelled as in Docker's API.
type Kind string

// The kinds of mounts.
const (
	Bind   Kind = "bind"
	Volume Kind = "volume"
	Tmpfs  Kind = "tmpfs"
)

// A Mount is what a container asks to have at one path.
type Mount struct {
	Kind   Kind
	Source string // Source is a path of the agent's sandbox, or a volume's name. An anonymous volume has none.
	Target string // Target is a clean, absolute path of the container.

	// ReadOnly keeps the source as it is. The container can write to its copy, but nothing of that goes back.
	ReadOnly bool
	// MakeSource makes a directory of a bind's source that is missing, which otherwise is an error.
	MakeSource bool
	// NoCopy keeps a new volume from starting with what the image has at Target.
	NoCopy bool
	// Labels are for a named volume that does not exist yet.
	Labels map[string]string
}

// Files are those of a sandbox. The error for a missing path wraps [fs.ErrNotExist].
type Files interface {
	// Stat does not follow a symlink at the end of path.
	Stat(ctx context.Context, path string) (FileInfo, error)
	// Pack writes a tar archive of a file or a directory, whose top entry is called name.
	Pack(ctx context.Context, path, name string, archive io.Writer) error
	// Unpack lays a tar archive over a directory, which is made if it is missing.
	Unpack(ctx context.Context, dir string, archive io.Reader) error
	// Remove deletes a path and all below it.
	Remove(ctx context.Context, path string) error
}

// A FileInfo describes a file of a sandbox.
type FileInfo struct {
	Size     int64
	Mode     fs.FileMode
	Modified time.Time
	Link     string // Link is the absolute path that a symlink leads to.
}

// A Workspace is the agent's, which binds are copies of.
type Workspace struct {
	Path  string
	Files Files // Files refuses each path outside the workspace, also by way of a symlink.
}
