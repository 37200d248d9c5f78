// Package kernel pins the kernel of a virtual machine, and unpacks it into a cache.
//
// A kernel comes as an image, or as a Debian package with the drivers beside it. Like
// a container image it is not trusted: it is checked against its pin, and then only booted.
package kernel

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/fetch/pins"
)

const (
	maxSize      = 512 << 20 // This bounds a file, packed or unpacked.
	fetchTimeout = 10 * time.Minute
	cacheVersion = 1
)

// What a directory of the cache holds.
const (
	Bootable   = "kernel"  // This is the form that the machine boots most quickly.
	Plain      = "vmlinux" // This is the kernel uncompressed.
	ModulesDir = "modules"
)

// A Machine is a kind of hardware. Each has its own directory in the cache.
type Machine string

// The kinds.
const (
	Virtio Machine = ""
	PC     Machine = "+pc" // It has ATA disks, and a boot loader that takes only a bzImage.
)

// fetch reads a URL or a file.
func fetch(ctx context.Context, source string) ([]byte, error) {
	const hint = "docs/targets.md says where to get a kernel"
	if !pins.IsKernelURL(source) {
		f, err := os.OpenFile(source, os.O_RDONLY|syscall.O_NONBLOCK, 0)
		if err != nil {
			return nil, advice.Wrap(err, hint)
		}
		defer f.Close()
		if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() || info.Size() > maxSize {
			return nil, advice.Errorf(hint, "%s is not a file of at most %d MiB", source, maxSize>>20)
		}
		return fsutil.ReadAll(f, maxSize)
	}
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, source, nil)
	if err != nil {
		return nil, err
	}
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, advice.Wrap(err, "check the URL and your network")
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return nil, advice.Errorf(hint, "%s: %s", source, reply.Status)
	}
	return fsutil.ReadAll(reply.Body, maxSize)
}

// Resolve pins what a URL or a real path holds now.
func Resolve(ctx context.Context, source string) (plan.KernelPin, error) {
	data, err := fetch(ctx, source)
	if err != nil {
		return plan.KernelPin{}, err
	}
	image, err := open(data, nil)
	if err != nil {
		return plan.KernelPin{}, fmt.Errorf("%s: %w", source, err)
	}
	return plan.KernelPin{Digest: plan.Digest(digest.FromBytes(data)), Platform: platformOf(image)}, nil
}

// Unpacked returns the directory of cache that holds a pinned kernel, reading it from source if need be.
func Unpacked(ctx context.Context, cache, source string, pin plan.KernelPin, m Machine) (string, error) {
	if err := pins.CheckKernel(pin); err != nil {
		return "", err
	}
	if err := fsutil.UseDirectory(cache, cacheVersion); err != nil {
		return "", err
	}
	// With the source in its name, a lock cannot put another kernel of the cache in this one's place.
	dir := filepath.Join(cache, digest.FromString(source+"@"+string(pin.Digest)+string(m)).Encoded())
	return dir, fsutil.Once(ctx, dir, func(scratch string) error {
		data, err := fetch(ctx, source)
		if err != nil {
			return fmt.Errorf("cannot read the kernel: %w", err)
		}
		if digest.FromBytes(data) != digest.Digest(pin.Digest) {
			return advice.Errorf("if it was meant to change, run  agentspec lock",
				"%s is not the kernel that the lock pins", source)
		}
		if err := os.MkdirAll(filepath.Join(scratch, ModulesDir), 0o755); err != nil {
			return err
		}
		image, err := open(data, &keeper{strings.Fields(drivers[m]), func(name string, module io.Reader) error {
			return fsutil.Create(filepath.Join(scratch, ModulesDir, name), module, 0o644)
		}})
		if err != nil {
			return fmt.Errorf("%s: %w", source, err)
		}
		if m == PC && !hasAt(image, bzImageMagicAt, "HdrS") {
			return advice.Errorf("name a Debian kernel package, or its vmlinuz", "%s is no bzImage, which this target boots", source)
		} else if m == PC {
			return os.WriteFile(filepath.Join(scratch, Bootable), image, 0o644)
		}
		plain, err := uncompressed(image)
		if err != nil {
			return fmt.Errorf("cannot uncompress %s: %w", source, err)
		}
		if err := os.WriteFile(filepath.Join(scratch, Plain), plain, 0o644); err != nil {
			return err
		}
		if bootsDirectly(plain) {
			return os.Link(filepath.Join(scratch, Plain), filepath.Join(scratch, Bootable))
		}
		return os.WriteFile(filepath.Join(scratch, Bootable), image, 0o644)
	})
}
