// Package transfer copies files and directories out of a run, and into it.
//
// Either way they travel as an archive whose top is ".". A run that is going on has its guest at the other end,
// and one that has ended has its volume. All that comes out of either is hostile.
package transfer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/base/treepath"
	"github.com/agentspec/agentspec/internal/wire/inside"
	"github.com/agentspec/agentspec/runner/internal/changes"
	"github.com/agentspec/agentspec/runner/internal/control"
	"github.com/agentspec/agentspec/runner/internal/live"
	"github.com/agentspec/agentspec/runner/internal/state"
)

// Options are the user's say-so for a copy out of a run.
type Options struct {
	Overwrite bool     // Files that exist may be replaced.
	Allow     []string // Marked files may be written at or below these paths of the host.
}

// A Result is what was copied.
type Result struct {
	Path    string // on the host, for a copy out of a run
	Files   int
	Bytes   int64
	Skipped []string // symlinks, special files and .git directories, by their paths within the source
}

// Out copies a file or a directory of the run to dest, or into dest if that is a directory.
// It writes nothing there until all has arrived and has passed every check.
func Out(ctx context.Context, run *state.Run, source, dest string, o Options) (Result, error) {
	target, err := targetOf(source, dest)
	if err != nil {
		return Result{}, err
	}
	scratch, err := os.MkdirTemp(filepath.Dir(target), ".agentspec-cp-")
	if err != nil {
		return Result{}, err
	}
	defer func() { _ = fsutil.RemoveAll(scratch) }()
	staged := &staging{top: filepath.Join(scratch, "top")}
	err = pipe(func(w io.Writer) error { return readFrom(ctx, run, source, w) }, staged.unpack)
	if errors.Is(err, errAbsent) {
		err = advice.Wrap(err, "check the path; a relative one starts at the top of the workspace, as in a diff")
	}
	if err != nil {
		return Result{}, fmt.Errorf("cannot copy %s out of run %s: %w", text.Name(source), run.Name, err)
	}
	if err := staged.checkTarget(target, o.Overwrite); err != nil {
		return Result{}, err
	}
	if err := staged.checkRepositories(target); err != nil {
		return Result{}, err
	}
	if err := staged.checkMarks(ctx, run, target, o.Allow); err != nil {
		return Result{}, err
	}
	staged.Path = target
	return staged.Result, staged.moveTo(target)
}

// targetOf returns the path that the top of a copy gets, with no symlink before its last part.
func targetOf(source, dest string) (string, error) {
	if err := git.CheckTypedPath(dest); err != nil {
		return "", err
	}
	info, err := os.Stat(dest)
	switch {
	case err == nil && info.IsDir():
		name := path.Base(path.Join(inside.Workspace, source))
		if name == "/" {
			return "", advice.Errorf("name a directory within it", "the sandbox's whole root cannot be copied")
		}
		dest = filepath.Join(fsutil.RealPath(dest), name)
	case strings.HasSuffix(dest, "/"):
		return "", advice.Errorf("make it first", "there is no directory %s", dest)
	}
	parent := fsutil.RealPath(filepath.Dir(dest))
	if info, err := os.Stat(parent); err != nil || !info.IsDir() {
		return "", advice.Errorf("make it first", "there is no directory %s", filepath.Dir(dest))
	}
	target := filepath.Join(parent, filepath.Base(dest))
	if inGitDir(target) || inGitDir(source) {
		return "", advice.Errorf("to have the agent's commits, apply the run to a branch", "nothing is copied to or from a .git")
	}
	return target, nil
}

func inGitDir(p string) bool {
	for name := range strings.SplitSeq(p, "/") {
		if treepath.IsGitDir(name) {
			return true
		}
	}
	return false
}

// In copies a file or a directory of the host to dest in the run, or into dest if that is a directory. It replaces files.
func In(ctx context.Context, run *state.Run, source, dest string) (Result, error) {
	realPath := fsutil.RealPath(source)
	parent, err := openView([]string{filepath.Dir(realPath)})
	if err != nil {
		return Result{}, err
	}
	defer parent.close()
	// A first pass finds what is missing or past a limit while nothing has been written.
	sized := &packer{}
	if err := sized.pack(parent, filepath.Base(realPath), nil); err != nil {
		return Result{}, fmt.Errorf("cannot copy %s: %w", source, err)
	}
	name := filepath.Base(source)
	if name == "." || name == ".." {
		name = filepath.Base(realPath)
	}
	write := func(w io.Writer) error { return new(packer).pack(parent, filepath.Base(realPath), w) }
	err = pipe(write, func(r io.Reader) error { return writeTo(ctx, run, dest, name, r) })
	if err != nil {
		return Result{}, fmt.Errorf("cannot copy %s into run %s: %w", source, run.Name, err)
	}
	return sized.Result, nil
}

// pipe joins a writer to a reader. Its error is that of whichever failed first.
func pipe(write func(io.Writer) error, read func(io.Reader) error) error {
	r, w := io.Pipe()
	written := make(chan error, 1)
	go func() {
		err := write(w)
		written <- err
		w.CloseWithError(err)
	}()
	readErr := read(r)
	select {
	case err := <-written:
		r.Close()
		if err != nil {
			return err
		}
		return readErr
	default:
	}
	r.Close()
	if err := <-written; readErr == nil {
		return err
	}
	return readErr
}

func readFrom(ctx context.Context, run *state.Run, source string, w io.Writer) error {
	if run.State.Live() {
		return askGuest(ctx, run, strings.NewReader(""), w, "send", forGuest(source))
	}
	return withVolume(ctx, run, source, func(top view, rel string) error {
		return new(packer).pack(top, rel, w)
	})
}

func writeTo(ctx context.Context, run *state.Run, dest, name string, r io.Reader) error {
	if run.State.Live() {
		return askGuest(ctx, run, r, io.Discard, "receive", forGuest(dest), name)
	}
	return withVolume(ctx, run, dest, func(top view, rel string) error {
		if top.isDir(rel) || strings.HasSuffix(dest, "/") {
			rel = path.Join(rel, name)
		}
		return unpackInto(run.Volume(), rel, r)
	})
}

// forGuest spells a path of the workspace from there, since a hosted sandbox has that elsewhere.
func forGuest(p string) string {
	if rest, ok := strings.CutPrefix(p, inside.Workspace); p == "" || ok && (rest == "" || rest[0] == '/') {
		return "." + rest
	}
	return p
}

func askGuest(ctx context.Context, run *state.Run, in io.Reader, out io.Writer, args ...string) error {
	if run.IsPart() {
		return errPart(run)
	}
	client, err := live.Connect(ctx, run)
	if err != nil {
		return err
	}
	defer client.Close()
	return client.Pipe(control.Exec{Command: append([]string{inside.Guest}, args...)}, in, out)
}

func errPart(run *state.Run) error {
	return advice.Errorf("name run "+run.OwnerName, "run %s holds only a mount's changes", run.Name)
}

// withVolume locks a run that has ended, and passes use its workspace and the path of p within that.
func withVolume(ctx context.Context, run *state.Run, p string, use func(top view, rel string) error) error {
	rel := path.Clean(forGuest(p))
	if run.IsPart() {
		return errPart(run)
	}
	if !filepath.IsLocal(rel) || fsutil.Within(rel, "~") {
		return advice.Errorf("name a path in its workspace, or resume it first", "it has ended, and only its workspace can be reached")
	}
	lock, err := changes.LockEnded(ctx, run)
	if err != nil {
		return err
	}
	defer lock.Close()
	top, err := openView(run.Volume().Layers())
	if errors.Is(err, os.ErrNotExist) {
		return errors.New("its files are no longer kept")
	}
	if err != nil {
		return err
	}
	defer top.close()
	return use(top, rel)
}
