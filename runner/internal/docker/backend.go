// Package docker serves the part of the Docker Engine API that tests use. Each container is one more sandbox of the run.
//
// Every request is hostile, and so is all that comes from a container. The package holds no authority of its own:
// it reaches images, sandboxes and the agent only through a [Backend], and never opens a path that a request names.
package docker

import (
	"context"
	"errors"
	"io"
	"net"

	dockerspec "github.com/moby/docker-image-spec/specs-go/v1"
	"github.com/opencontainers/go-digest"

	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/runner/internal/docker/mounts"
)

// A Backend is what a run lends to the API.
type Backend struct {
	Images    Images
	Sandboxes Sandboxes
	Agent     Agent
}

// ErrDenied is wrapped by the error for an image that the spec does not allow.
var ErrDenied = errors.New("denied")

// Images are those that the spec allows.
type Images interface {
	// Pull judges a reference, logs the decision and gets the image. Its error wraps [ErrDenied], or
	// [fs.ErrNotExist] if the registry lacks the image. The image lasts as long as the run.
	Pull(ctx context.Context, reference string) (*Image, error)
}

// An Image is one that this run has pulled.
type Image struct {
	Reference string        // Reference is spelled in full, with its registry and its tag or digest.
	ID        digest.Digest // ID is the digest of its configuration.
	Manifest  digest.Digest
	Size      int64
	Config    dockerspec.DockerOCIImage
}

// Sandboxes makes the sandboxes of containers.
type Sandboxes interface {
	// Open starts a sandbox in which nothing runs yet. ctx can cancel the start.
	Open(ctx context.Context, config SandboxConfig) (Sandbox, error)
}

// A SandboxConfig is all that a request can decide about a sandbox.
type SandboxConfig struct {
	Name  string // Name is the container's, for the log and the run's record.
	Image *Image
	Peers Peers // Peers are the containers that this one can reach.

	// Dirs and Files are clean, absolute paths that will be made in it. Some targets must know them before the start.
	Dirs, Files []string
}

// Peers are containers by name. A name hides a host of that name.
type Peers interface {
	// Ports returns those that a peer can be reached on, and whether there is such a peer.
	Ports(name string) (ports []uint16, ok bool)
	Dial(name string, port uint16) (net.Conn, error)
}

// A Sandbox holds a container's files from Open to Close, also while nothing runs in it.
type Sandbox interface {
	Files

	// Start runs the container's own command. When that ends, so do all the sandbox's processes, and it can be started again.
	// names stand for the sandbox's own loopback, and the first is its host name.
	Start(command Command, names []string) (Process, error)
	// Exec runs a command beside the container's own.
	Exec(command Command) (Process, error)
	// Dial connects to a port of the sandbox's loopback.
	Dial(port uint16) (net.Conn, error)
	// Listening returns the TCP ports that the sandbox says it listens on.
	Listening(ctx context.Context) ([]uint16, error)
	// Gone is closed once the sandbox has ended, by Close or by itself.
	Gone() <-chan struct{}
	// Close ends the sandbox and deletes its files. It returns when that is done.
	Close()
}

// Files are those of a sandbox. Its guest resolves each path, so that none has a meaning on the host.
// The error for a missing path wraps [fs.ErrNotExist].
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
type FileInfo = mounts.FileInfo

// A Command is a process to start, with its image's defaults filled in.
type Command struct {
	Args     []string
	Env      []string // The sandbox adds those of its proxy and its certificates.
	Dir      string
	User     string        // User is spelled as in an image's USER. Root is pretend root.
	Terminal *channel.Size // Terminal is nil if the command has pipes.

	// Mounts are the targets of the binds and the named volumes. What lies there outlasts the sandbox, so it adds nothing to them.
	Mounts []string

	Stdin          io.Reader // Stdin is nil if there is no input.
	Stdout, Stderr io.Writer
}

// A Process is a command that has begun. If it could not begin, the error in its place is a [*StartError].
type Process interface {
	// Signal takes a name such as "SIGTERM".
	Signal(name string)
	Resize(size channel.Size)
	// Wait returns its exit status, once its output is written.
	Wait() int
}

// A StartError is why a command could not begin.
type StartError struct {
	Status int // Status is as a shell's: 127 for a program that is missing.
	Reason string
}

func (e *StartError) Error() string { return e.Reason }

// An Agent is the sandbox that the requests come from.
type Agent interface {
	// Workspace returns the path of the workspace in that sandbox.
	Workspace() string
	// WorkspaceFiles refuses each path that does not lie in the workspace, also by way of a symlink.
	WorkspaceFiles() Files
	// Publish has the sandbox listen on a port of its loopback until stop is called, and joins each connection to one
	// from dial. Port 0 asks for a free one.
	Publish(port uint16, dial func() (net.Conn, error)) (got uint16, stop func(), err error)
}
