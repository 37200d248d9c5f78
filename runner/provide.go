package runner

import (
	"archive/tar"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/fetch/image"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	securejoin "github.com/cyphar/filepath-securejoin"

	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/fetch/kernel"
	"github.com/agentspec/agentspec/internal/host"
	"github.com/agentspec/agentspec/internal/wire/inside"
	"github.com/agentspec/agentspec/internal/wire/tree"
	"github.com/agentspec/agentspec/runner/internal/drive"
)

// This file puts an image into the form that a launch asks for.

const mkfs = "mkfs.ext4"

// load gives an engine the image, unless it has it.
func (r *Runner) load(ctx context.Context, job Job, at site) error {
	l, tool := at.launch.Load, host.Tool{Dir: at.dir, Env: at.launch.HostEnv}
	has := func() bool {
		_, err := os.Stat(r.loaded(l))
		if l.Have != nil {
			_, err = tool.Run(ctx, l.Have, nil)
		}
		return err == nil
	}
	if has() {
		return nil
	}
	one, err := fsutil.Lock(ctx, at.imageDir+".lock")
	if err != nil {
		return err
	}
	defer one.Close()
	if has() {
		return nil
	}
	engine := cmp.Or(at.host.Engine.Name, string(job.artifact.Run.Target))
	r.notifyf("loading %s into %s", job.artifact.Run.Image.Ref, engine)
	write := writeImage
	if l.Archive {
		write = writeArchive
	}
	reader, writer := io.Pipe()
	defer reader.Close()
	written := make(chan error, 1)
	go func() {
		err := write(writer, at)
		if written <- err; err != nil {
			_, _ = writer.Write([]byte(strings.Repeat("damaged ", 1024))) // or the engine could take the part for the whole
		}
		writer.Close()
	}()
	_, err = tool.Run(ctx, l.Import, reader)
	if reader.Close(); err == nil {
		err = <-written
	}
	if err != nil {
		return advice.Errorf(cmp.Or(at.launch.Hint(err.Error()), "see  agentspec doctor"), "cannot load the image into %s: %w", engine, err)
	}
	if err := os.MkdirAll(filepath.Dir(r.loaded(l)), 0o700); err != nil {
		return err
	}
	return os.WriteFile(r.loaded(l), nil, 0o600)
}

// loaded names the file that remembers that an engine was given an image.
func (r *Runner) loaded(l *artifact.Load) string {
	return filepath.Join(r.dirs.Cache, "engines", fmt.Sprintf("%.16x", sha256.Sum256([]byte(l.Name))))
}

// forgetEngine drops what is remembered of an engine, since that may be what has changed.
func (r *Runner) forgetEngine(e artifact.Engine, launch *artifact.Launch) {
	if launch.Load != nil {
		_, _ = os.Remove(r.sharing(e)), os.Remove(r.loaded(launch.Load))
	}
}

// packImage makes an image of what [writeImage] gives, in scratch.
func packImage(scratch string, at site) (v1.Image, error) {
	f, err := os.Create(filepath.Join(scratch, "layer"))
	if err != nil {
		return nil, err
	}
	if err := errors.Join(writeImage(f, at), f.Close()); err != nil {
		return nil, err
	}
	return image.Pack(f.Name(), at.host.Platform)
}

func writeArchive(w io.Writer, at site) error {
	scratch, err := os.MkdirTemp(at.dir, "packing")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	img, err := packImage(scratch, at)
	if err == nil {
		err = image.WriteLayout(scratch+"/layout", img, at.launch.Load.Name)
	}
	if err != nil {
		return err
	}
	a := tree.Archive{Writer: tar.NewWriter(w)}
	return errors.Join(a.AddTree(scratch+"/layout", "."), a.Close())
}

func writeImage(w io.Writer, at site) error {
	a := tree.Archive{Writer: tar.NewWriter(w), UID: at.launch.Load.UID, GID: at.launch.Load.GID, Unmark: true}
	if err := a.AddTree(at.imageDir, "."); err != nil {
		return err
	}
	added := map[string]bool{}
	for _, dir := range append([]string{inside.GuestDir}, at.launch.Load.Dirs...) {
		// Through the image's own symlinks, and from the first directory that it lacks.
		resolved, err := securejoin.SecureJoin(at.imageDir, dir)
		if err != nil {
			return err
		}
		name := "."
		for part := range strings.SplitSeq(resolved[len(at.imageDir):], "/") {
			name = filepath.Join(name, part)
			if _, err := os.Lstat(filepath.Join(at.imageDir, name)); err == nil || added[name] {
				continue
			}
			added[name] = true
			if err := a.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: name, Mode: 0o755, Uid: a.UID, Gid: a.GID}); err != nil {
				return err
			}
		}
	}
	if info, err := os.Lstat(at.imageDir + inside.GuestDir); err == nil && !info.IsDir() {
		return fmt.Errorf("its %s is not a directory", inside.GuestDir)
	}
	return errors.Join(a.AddTree(at.host.Guest, inside.Guest[1:]), a.Close())
}

// sharing names the file that remembers that an engine sees agentspec's state.
func (r *Runner) sharing(e artifact.Engine) string {
	return filepath.Join(r.dirs.Cache, "engines", fmt.Sprintf("%.16x", sha256.Sum256([]byte(e.ID+"\x00"+r.dirs.State))))
}

// shares reports whether the engine sees the sandbox's directory, by trying it once.
func (r *Runner) shares(ctx context.Context, at site) bool {
	return fsutil.Once(ctx, r.sharing(at.host.Engine), func(proof string) error {
		_, err := host.Tool{Dir: at.dir, Env: at.launch.HostEnv}.Run(ctx, at.launch.Load.Sees, nil)
		if err != nil {
			return err
		}
		return os.WriteFile(proof, nil, 0o600)
	}) == nil
}

// makeDrives makes or links all that a virtual machine boots from.
func (r *Runner) makeDrives(ctx context.Context, job Job, at site) error {
	d, maker := at.launch.Drives, drive.Maker(host.Program(mkfs))
	unpacked, err := kernel.Unpacked(ctx, filepath.Join(r.dirs.Cache, "kernels"), job.KernelSource, job.artifact.Run.VM.Kernel.KernelPin)
	if err != nil {
		return err
	}
	root, err := maker.Root(ctx, at.imageDir)
	if err != nil {
		return err
	}
	path := func(name string) string { return filepath.Join(at.dir, d.Dir, name) }
	if err := maker.Scratch(ctx, path(artifact.ScratchDrive), int64(d.Scratch)); err != nil {
		return err
	}
	if err := drive.Initrd(path(artifact.InitrdFile), at.host.Guest, filepath.Join(unpacked, kernel.ModulesDir)); err != nil {
		return err
	}
	for name, source := range map[string]string{
		artifact.RootDrive: root, artifact.KernelFile: filepath.Join(unpacked, kernel.Bootable), artifact.VmlinuxFile: filepath.Join(unpacked, kernel.Plain),
	} {
		if d.Owner == 0 {
			err = os.Symlink(source, path(name))
		} else if os.Link(source, path(name)) != nil { // no symlink leads out of a jail
			err = fsutil.CopyFile(path(name), source, 0o644)
		}
		if err != nil {
			return err
		}
	}
	if d.Owner == 0 {
		return nil
	}
	return handOver(path("."), d.Owner)
}

// handOver lets the user of a jail read the drives in dir, and write the scratch drive.
func handOver(dir string, owner int) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, e := range entries {
		if err := os.Chmod(filepath.Join(dir, e.Name()), 0o644); err != nil {
			return err
		}
	}
	if err := os.Chown(dir, owner, owner); err != nil {
		return err
	}
	return os.Chown(filepath.Join(dir, artifact.ScratchDrive), owner, owner)
}

// bind settles the launch. An engine gets the image first, since only by running it can one tell whether it sees the host's files.
func (r *Runner) bind(ctx context.Context, job Job, at *site) (err error) {
	if at.launch, err = job.artifact.Bind(at.host); err != nil {
		return err
	}
	if l := at.launch.Load; l != nil && l.Registry != "" && at.host.Pushed == "" {
		if at.host.Pushed, err = r.push(ctx, job, *at); err != nil {
			return err
		}
		return r.bind(ctx, job, at)
	}
	at.launch.HostEnv = append(host.Inherited(job.artifact.Target), at.launch.HostEnv...)
	if at.launch.Load != nil && at.host.Pushed == "" {
		if err := r.load(ctx, job, *at); err != nil {
			return err
		}
		if at.launch.Load.Sees != nil && !r.shares(ctx, *at) {
			r.notifyf("%s does not see %s, so the workspace is streamed", at.host.Engine.Name, r.dirs.State)
			at.host.Unshared = true
			return r.bind(ctx, job, at)
		}
	}
	r.mention(job, at.launch)
	return nil
}
