package mounts

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/internal/base/fsutil"
)

func packed(ctx context.Context, files Files, name string) source {
	return func(w io.Writer) error { return files.Pack(ctx, name, top, w) }
}

// place replaces what a container has at a mount's target. A volume that has files comes with its content.
func (s *Set) place(ctx context.Context, m *attached, content *spool, container Files) error {
	var from source
	switch {
	case content != nil:
		from = content.copyTo
	case m.Kind == Bind:
		if err := s.findSource(ctx, m); err != nil {
			return err
		}
		from = packed(ctx, s.workspace.Files, m.source)
	case m.Kind == Tmpfs:
		from = emptyDirectory(0o1777)
	case s.staysInSandbox(m):
		return makeDirectory(ctx, container, m.target)
	default:
		from = emptyDirectory(0o755)
	}
	if err := empty(ctx, container, m.target); err != nil {
		return err
	}
	var files listing
	write := func(w io.Writer) (err error) {
		files, err = relay(w, from, path.Base(m.target), m.hidden)
		return err
	}
	if err := pipe(write, func(r io.Reader) error { return container.Unpack(ctx, path.Dir(m.target), r) }); err != nil {
		return err
	}
	if !m.isSaved() {
		return nil
	}
	if err := s.reserve(m, files); err != nil {
		return err
	}
	m.began = files
	return nil
}

func (s *Set) findSource(ctx context.Context, m *attached) (err error) {
	m.source, err = s.workspace.find(ctx, m.Source)
	if m.MakeSource && errors.Is(err, fs.ErrNotExist) {
		return makeDirectory(ctx, s.workspace.Files, m.source)
	}
	return err
}

// staysInSandbox reports whether a mount is an anonymous volume whose files are right where they are.
func (s *Set) staysInSandbox(m *attached) bool {
	if m.Kind != Volume || m.volume != nil || m.NoCopy && !s.used {
		return false
	}
	outer := s.mounts[:slices.Index(s.mounts, m)]
	return !slices.ContainsFunc(outer, func(o *attached) bool {
		return fsutil.Within(m.target, o.target) && (o.Kind != Volume || o.volume != nil || o.NoCopy)
	})
}

func makeDirectory(ctx context.Context, files Files, dir string) error {
	const endOfArchive = 1024
	return files.Unpack(ctx, dir, strings.NewReader(strings.Repeat("\x00", endOfArchive)))
}

// empty removes a path, or all within it if it is one of the sandbox's own mount points.
func empty(ctx context.Context, files Files, name string) error {
	err := files.Remove(ctx, name)
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if left, listErr := (walker{}).walk(packed(ctx, files, name)); listErr == nil && len(left) == 1 {
		return nil
	}
	return err
}
