package deliver

import (
	"context"
	"os"
	"path/filepath"

	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/fetch/kernel"
	"github.com/agentspec/agentspec/internal/host"
	"github.com/agentspec/agentspec/internal/wire/mailbox"
	"github.com/agentspec/agentspec/runner/internal/drive"
)

const mkfs = "mkfs.ext4"

// MakeDrives makes or links all that a virtual machine boots from. kernelSource is a URL or a real path.
func (at *Site) MakeDrives(ctx context.Context, kernelSource string) error {
	d := at.Launch.Drives
	maker := drive.Maker(host.Program(mkfs))
	kernels := filepath.Join(at.Dirs.Cache, "kernels")
	machine := kernel.Virtio
	if d.ATA {
		machine = kernel.PC
	}
	unpacked, err := kernel.Unpacked(ctx, kernels, kernelSource, at.Artifact.Run.VM.Kernel.KernelPin, machine)
	if err != nil {
		return err
	}
	root, err := maker.Root(ctx, at.ImageDir)
	if err != nil {
		return err
	}
	path := func(name string) string { return filepath.Join(at.Dir, d.Dir, name) }
	if err := maker.Scratch(ctx, path(artifact.ScratchDrive), int64(d.Scratch)); err != nil {
		return err
	}
	if err := drive.Initrd(path(artifact.InitrdFile), at.Host.Guest, filepath.Join(unpacked, kernel.ModulesDir)); err != nil {
		return err
	}
	links := map[string]string{artifact.RootDrive: root, artifact.KernelFile: filepath.Join(unpacked, kernel.Bootable)}
	if !d.ATA {
		links[artifact.VmlinuxFile] = filepath.Join(unpacked, kernel.Plain)
	} else if err := os.WriteFile(path(artifact.ChannelDrive), make([]byte, mailbox.Size), 0o600); err != nil {
		return err
	}
	for name, source := range links {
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
	return giveToJail(path("."), d.Owner)
}

// giveToJail lets the user of a jail read the drives in dir, and write the scratch drive.
func giveToJail(dir string, owner int) error {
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
