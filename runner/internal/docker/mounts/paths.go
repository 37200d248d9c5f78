package mounts

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"github.com/agentspec/agentspec/internal/base/fsutil"
)

const (
	maxPath  = 4096
	maxDepth = 64
)

func checkPath(name string) error {
	if !path.IsAbs(name) || len(name) > maxPath || strings.Count(name, "/") > maxDepth || strings.Contains(name, "\x00") {
		return fmt.Errorf("%w: %.200q must be an absolute path of at most %d bytes and %d levels", ErrInvalid, name, maxPath, maxDepth)
	}
	return nil
}

// CheckTarget returns an error for a path of a container that no mount can have.
func CheckTarget(target string) error {
	if err := checkPath(target); err != nil {
		return err
	}
	target = path.Clean(target)
	if target == "/" || fsutil.Within(target, "/proc") || fsutil.Within(target, "/sys") || fsutil.Within(target, "/dev") && !fsutil.Within(target, "/dev/shm") {
		return fmt.Errorf("%w: nothing can be mounted at %.200q; choose a directory outside /proc, /sys and /dev, and not / itself", ErrInvalid, target)
	}
	return nil
}

// CheckSource returns an error for a path that no bind can have, wherever the workspace is.
func CheckSource(source string) error {
	if err := checkPath(source); err != nil {
		return err
	}
	switch path.Base(source) {
	case "docker.sock", "docker.sock.raw", "podman.sock", "containerd.sock":
		return fmt.Errorf("%w: a container cannot have the Docker socket, %.200q: only the agent's sandbox can start containers. "+
			"Ryuk is not needed, since all containers end with the run: leave TESTCONTAINERS_RYUK_DISABLED set to true", ErrInvalid, source)
	}
	return nil
}

// find returns the path that a bind's source stands for. Only the agent's guest follows symlinks.
// If that path is missing, it is returned with an error that wraps [fs.ErrNotExist].
func (w Workspace) find(ctx context.Context, source string) (string, error) {
	if err := CheckSource(source); err != nil {
		return "", err
	}
	name := path.Clean(source)
	for range maxLinks {
		if !fsutil.Within(name, w.Path) {
			return "", fmt.Errorf("the bind source %q is outside the workspace; move it into %s, or send it with  docker cp", source, w.Path)
		}
		info, err := w.Files.Stat(ctx, name)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return name, fmt.Errorf("bind source path does not exist: %s: %w", source, fs.ErrNotExist)
		case err != nil:
			return "", fmt.Errorf("cannot bind %q: %w", source, err)
		case info.Mode.IsDir() || info.Mode.IsRegular():
			return name, nil
		case info.Mode&fs.ModeSymlink == 0:
			return "", fmt.Errorf("cannot bind %q: a bind is a copy, so it must be a file or a directory", source)
		}
		name = path.Clean(info.Link)
	}
	return "", fmt.Errorf("cannot bind %q: it has too many levels of symlinks", source)
}
