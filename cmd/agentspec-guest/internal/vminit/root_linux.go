package vminit

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/agentspec/agentspec/internal/wire/inside"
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
	if err := mountFrom(source, "", at, unix.MS_BIND, ""); err != nil {
		return err
	}
	return mountFrom(source, "", at, unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY, "")
}

// enterRoot lays the scratch drive over the image, and makes that the root.
func enterRoot(d devices) (owner, error) {
	o, err := mountDrives(d)
	if err != nil {
		return owner{}, err
	}
	if err := mountRoot(o); err != nil {
		return owner{}, err
	}
	if err := changeRoot(); err != nil {
		return owner{}, fmt.Errorf("cannot change the root: %w", err)
	}
	_ = o.mkdir("/run")
	return o, mountSystem()
}

// mountDrives mounts the image and the scratch drive, and returns the image's owner.
func mountDrives(d devices) (owner, error) {
	if err := mountFrom(d.image, "ext4", "/image", unix.MS_RDONLY, ""); err != nil {
		return owner{}, err
	}
	if err := mountFrom(d.scratch, "ext4", "/scratch", 0, "noinit_itable,nobarrier"); err != nil {
		return owner{}, err
	}
	var image unix.Stat_t
	if err := unix.Stat("/image", &image); err != nil {
		return owner{}, err
	}
	return owner{int(image.Uid), int(image.Gid)}, nil
}

// mountRoot makes the overlay of the two drives at /root, with the guest in it.
func mountRoot(o owner) error {
	const guestDir = "/root" + inside.GuestDir
	if err := o.mkdir("/scratch/upper"); err != nil {
		return err
	}
	if err := os.Mkdir("/scratch/work", 0o700); err != nil {
		return err
	}
	if err := mount("overlay", "/root", unix.MS_NODEV, "lowerdir=/image,upperdir=/scratch/upper,workdir=/scratch/work"); err != nil {
		return err
	}
	_ = os.Remove("/root/lost+found")
	if err := os.RemoveAll(guestDir); err != nil {
		return err
	}
	if err := o.mkdir(guestDir); err != nil {
		return err
	}
	// As a mount point, it cannot be renamed or replaced.
	if err := unix.Mount(guestDir, guestDir, "", unix.MS_BIND, ""); err != nil {
		return err
	}
	if err := os.WriteFile("/root"+inside.Guest, nil, 0o755); err != nil {
		return err
	}
	return bindReadOnly(inside.Init, "/root"+inside.Guest)
}

// changeRoot moves /root over "/". That does not count as a chroot, in which no user namespace could be made.
func changeRoot() error {
	if err := os.Chdir("/root"); err != nil {
		return err
	}
	if err := unix.Mount(".", "/", "", unix.MS_MOVE, ""); err != nil {
		return err
	}
	if err := unix.Chroot("."); err != nil {
		return err
	}
	return os.Chdir("/")
}

// mountSystem mounts the kernel's own file systems in the new root.
func mountSystem() error {
	const dataOnly = unix.MS_NODEV | unix.MS_NOEXEC
	if err := mount("proc", "/proc", dataOnly, ""); err != nil {
		return err
	}
	if err := sealProc(); err != nil {
		return err
	}
	if err := mount("sysfs", "/sys", dataOnly|unix.MS_RDONLY, ""); err != nil {
		return err
	}
	// Language runtimes size themselves by it. A kernel need not have it.
	_ = mount("cgroup2", "/sys/fs/cgroup", dataOnly|unix.MS_RDONLY, "")
	if err := mount("tmpfs", inside.SecretsDir, dataOnly, "mode=1777"); err != nil {
		return err
	}
	return makeDev()
}

// sealProc closes the files that the owner root could use without any capability.
func sealProc() error {
	for _, path := range []string{"/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus"} {
		if unix.Access(path, unix.F_OK) != nil {
			continue
		}
		if err := bindReadOnly(path, path); err != nil {
			return err
		}
	}
	return nil
}

// makeDev leaves out the drives and the channel.
func makeDev() error {
	if err := mount("tmpfs", "/dev", 0, "mode=755"); err != nil {
		return err
	}
	if err := mount("devpts", "/dev/pts", unix.MS_NOEXEC, "newinstance,ptmxmode=0666,mode=0620"); err != nil {
		return err
	}
	if err := mount("tmpfs", "/dev/shm", unix.MS_NODEV, "mode=1777"); err != nil {
		return err
	}
	devices := map[string][2]uint32{"null": {1, 3}, "zero": {1, 5}, "full": {1, 7}, "random": {1, 8}, "urandom": {1, 9}, "tty": {5, 0}}
	for name, number := range devices {
		if err := unix.Mknod("/dev/"+name, unix.S_IFCHR|0o666, int(unix.Mkdev(number[0], number[1]))); err != nil {
			return fmt.Errorf("cannot make /dev/%s: %w", name, err)
		}
	}
	links := map[string]string{"ptmx": "pts/ptmx", "fd": "/proc/self/fd", "stdin": "fd/0", "stdout": "fd/1", "stderr": "fd/2"}
	for name, target := range links {
		if err := os.Symlink(target, "/dev/"+name); err != nil {
			return err
		}
	}
	return nil
}
