package docker

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io/fs"
	"net/http"
	"path"
	"slices"
	"strings"

	containerapi "github.com/moby/moby/api/types/container"

	"github.com/agentspec/agentspec/runner/internal/docker/mounts"
)

const maxPath = 4096

// archivePath returns the path that a request names, made clean and absolute.
func archivePath(x *exchange) (string, error) {
	name := x.param("path")
	if name == "" || len(name) > maxPath || strings.Contains(name, "\x00") {
		return "", invalid("the parameter path must have 1 to %d bytes, and no NUL", maxPath)
	}
	return path.Join("/", name), nil
}

// getArchive describes a file of a container in a header, and sends it unless the method is HEAD.
func (e *engine) getArchive(x *exchange, c *container) error {
	name, err := archivePath(x)
	if err != nil {
		return err
	}
	files, done, err := e.borrowFiles(x, c)
	if err != nil {
		return err
	}
	defer done()

	// As for cp, a path that ends in "/" or "/." must lead to a directory, and the latter stands for its contents.
	given := x.param("path")
	top := path.Base(name)
	if name == "/" || path.Base(given) == "." {
		top = "."
	}
	var info FileInfo
	if strings.HasSuffix(given, "/") || top == "." {
		name, info, err = findDirectory(x.Context(), files, name)
	} else {
		info, err = files.Stat(x.Context(), name)
	}
	if err != nil {
		return fileError(x, err)
	}
	stat, err := json.Marshal(containerapi.PathStat{Name: top, Size: info.Size, Mode: info.Mode, Mtime: info.Modified, LinkTarget: info.Link})
	if err != nil {
		return err
	}
	x.w.Header().Set("X-Docker-Container-Path-Stat", base64.StdEncoding.EncodeToString(stat))
	if x.Method == http.MethodHead {
		x.begin(http.StatusOK, "")
		return nil
	}
	// The reply begins with the first byte, so that a file that cannot be read gets an error of its own.
	return files.Pack(x.Context(), name, top, capWriter(writerFunc(func(data []byte) error {
		if !x.begun {
			x.begin(http.StatusOK, "application/x-tar")
		}
		_, err := x.w.Write(data)
		return err
	}), maxArchive))
}

func (e *engine) putArchive(x *exchange, c *container) error {
	given, err := archivePath(x)
	if err != nil {
		return err
	}
	if x.ContentLength > maxArchive {
		return errArchiveSize
	}
	files, done, err := e.borrowFiles(x, c)
	if err != nil {
		return err
	}
	defer done()
	dir, _, err := findDirectory(x.Context(), files, given)
	if err != nil {
		return fileError(x, err)
	}
	archive, err := decompress(x.Body, maxArchive)
	if err != nil {
		return err
	}
	if err := files.Unpack(x.Context(), dir, archive); err != nil {
		return err
	}
	if c.shares(given) {
		if err := e.saveIfStopped(x.Context(), c); err != nil {
			return err
		}
	}
	x.begin(http.StatusOK, "")
	return nil
}

// borrowFiles keeps a container from giving up its sandbox until done is called.
// The container is not locked meanwhile, so a slow client holds up neither its exit nor its removal.
func (e *engine) borrowFiles(x *exchange, c *container) (files Files, done func(), err error) {
	select {
	case e.transfers <- struct{}{}:
	case <-x.Context().Done():
		return nil, nil, x.Context().Err()
	}
	defer func() {
		if err != nil {
			<-e.transfers
		}
	}()
	if err := c.lock(x.Context()); err != nil {
		return nil, nil, err
	}
	defer c.unlock()
	files, err = e.ensureSandbox(c)
	if err != nil {
		return nil, nil, err
	}
	// A container that has exited is read as it was left.
	if c.run == nil && (x.Method == http.MethodPut || c.started.IsZero()) {
		if err := e.copyIn(c); err != nil {
			return nil, nil, err
		}
	}
	e.countTransfers(c, 1)
	return files, func() {
		e.countTransfers(c, -1)
		<-e.transfers
	}, nil
}

func (e *engine) countTransfers(c *container, change int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	c.transfers += change
}

// shares reports whether a directory lies in a writable bind or named volume.
func (c *container) shares(dir string) bool {
	return slices.ContainsFunc(c.request.Mounts, func(m mounts.Mount) bool {
		return m.Source != "" && !m.ReadOnly && strings.HasPrefix(dir+"/", m.Target+"/")
	})
}

// saveIfStopped saves the mounts of a container that has no exit ahead of it to do so.
func (e *engine) saveIfStopped(ctx context.Context, c *container) error {
	if err := c.lock(ctx); err != nil {
		return err
	}
	defer c.unlock()
	if c.run != nil || c.sandbox == nil {
		return nil
	}
	return e.copyOut(c)
}

// findDirectory follows the symlinks at the end of a path, which must lead to a directory.
func findDirectory(ctx context.Context, files Files, name string) (string, FileInfo, error) {
	for range maxLinks {
		info, err := files.Stat(ctx, name)
		if err != nil || info.Mode.IsDir() {
			return name, info, err
		}
		if info.Mode&fs.ModeSymlink == 0 {
			return "", info, invalid("%.300q is not a directory", name)
		}
		name = path.Join("/", info.Link)
	}
	return "", FileInfo{}, invalid("%.300q has too many levels of symlinks", name)
}

func fileError(x *exchange, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return notFound("Could not find the file %s in container %s", x.param("path"), x.PathValue("id"))
	}
	return err
}
