package vminit

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/agentspec/agentspec/internal/inside"
)

// An owner is the user who made the root drive, and so has all of its files.
type owner struct{ uid, gid int }

func (o owner) mkdir(path string) error {
	if err := os.Mkdir(path, 0o755); err != nil && !os.IsExist(err) {
		return err
	}
	return os.Lchown(path, o.uid, o.gid)
}

func mount(kind, at string, flags uintptr, options string) error {
	return mountFrom(kind, kind, at, flags, options)
}

func mountFrom(source, kind, at string, flags uintptr, options string) error {
	_ = os.MkdirAll(at, 0o755) // it may be a file
	if err := unix.Mount(source, at, kind, flags|unix.MS_NOSUID, options); err != nil {
		return fmt.Errorf("cannot mount %s at %s: %w", source, at, err)
	}
	return nil
}

func bindReadOnly(source, at string) error {
	return errors.Join(mountFrom(source, "", at, unix.MS_BIND, ""), mountFrom(source, "", at, unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY, ""))
}

// enterRoot lays the scratch drive over the image, and makes that the root.
func enterRoot() (owner, error) {
	const guestDir = "/root" + inside.GuestDir
	var image unix.Stat_t
	if !eventually(func() bool { return unix.Access("/dev/vdb", unix.F_OK) == nil }) {
		return owner{}, errors.New("the kernel finds no drives; it needs virtio_blk, and virtio_pci or virtio_mmio")
	}
	if err := errors.Join(mountFrom("/dev/vda", "ext4", "/image", unix.MS_RDONLY, ""), unix.Stat("/image", &image),
		mountFrom("/dev/vdb", "ext4", "/scratch", 0, "noinit_itable,nobarrier")); err != nil {
		return owner{}, err
	}
	o := owner{int(image.Uid), int(image.Gid)}
	if err := errors.Join(o.mkdir("/scratch/upper"), os.Mkdir("/scratch/work", 0o700),
		mount("overlay", "/root", unix.MS_NODEV, "lowerdir=/image,upperdir=/scratch/upper,workdir=/scratch/work")); err != nil {
		return o, err
	}
	_ = os.Remove("/root/lost+found")
	if err := errors.Join(os.RemoveAll(guestDir), o.mkdir(guestDir), os.WriteFile("/root"+inside.Guest, nil, 0o755), bindReadOnly(inside.Init, "/root"+inside.Guest)); err != nil {
		return o, err
	}
	// Moved over "/", it does not count as a chroot, in which no user namespace could be made.
	if err := errors.Join(os.Chdir("/root"), unix.Mount(".", "/", "", unix.MS_MOVE, ""), unix.Chroot("."), os.Chdir("/")); err != nil {
		return o, fmt.Errorf("cannot change the root: %w", err)
	}
	_ = o.mkdir("/run")
	err := errors.Join(
		mount("proc", "/proc", unix.MS_NODEV|unix.MS_NOEXEC, ""), sealProc(),
		mount("sysfs", "/sys", unix.MS_NODEV|unix.MS_NOEXEC|unix.MS_RDONLY, ""),
		mount("tmpfs", inside.SecretsDir, unix.MS_NODEV|unix.MS_NOEXEC, "mode=1777"),
		makeDev())
	// Language runtimes size themselves by it. A kernel need not have it.
	_ = mount("cgroup2", "/sys/fs/cgroup", unix.MS_NODEV|unix.MS_NOEXEC|unix.MS_RDONLY, "")
	return o, err
}

// sealProc closes the files that the owner root could use without any capability.
func sealProc() (err error) {
	for _, path := range []string{"/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus"} {
		if unix.Access(path, unix.F_OK) == nil {
			err = errors.Join(err, bindReadOnly(path, path))
		}
	}
	return err
}

// makeDev leaves out the drives and the channel.
func makeDev() error {
	errs := []error{
		mount("tmpfs", "/dev", 0, "mode=755"),
		mount("devpts", "/dev/pts", unix.MS_NOEXEC, "newinstance,ptmxmode=0666,mode=0620"),
		mount("tmpfs", "/dev/shm", unix.MS_NODEV, "mode=1777"),
	}
	for name, number := range map[string][2]uint32{"null": {1, 3}, "zero": {1, 5}, "full": {1, 7}, "random": {1, 8}, "urandom": {1, 9}, "tty": {5, 0}} {
		errs = append(errs, unix.Mknod("/dev/"+name, unix.S_IFCHR|0o666, int(unix.Mkdev(number[0], number[1]))))
	}
	for name, target := range map[string]string{"ptmx": "pts/ptmx", "fd": "/proc/self/fd", "stdin": "fd/0", "stdout": "fd/1", "stderr": "fd/2"} {
		errs = append(errs, os.Symlink(target, "/dev/"+name))
	}
	return errors.Join(errs...)
}
