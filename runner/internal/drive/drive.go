// Package drive makes the files that a virtual machine boots from, with neither root nor a mount.
package drive

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"github.com/cavaliergopher/cpio"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/program"
	"github.com/agentspec/agentspec/internal/wire/inside"
)

const (
	blockSize = 4096
	seedSize  = 64
)

// A Maker is the path of mkfs.ext4.
type Maker string

// format makes a sparse file of size bytes with a file system in it. It has no journal, since no drive outlives a crash.
func (m Maker) format(ctx context.Context, path string, size int64, options ...string) error {
	if err := os.WriteFile(path, nil, 0o644); err != nil {
		return err
	}
	if err := os.Truncate(path, size/blockSize*blockSize); err != nil {
		return err
	}
	options = append(options, "-q", "-F", "-m", "0", "-b", strconv.Itoa(blockSize), "-I", "256")
	options = append(options, "-O", "^has_journal,^resize_inode", "--", path)
	cmd := program.Context{Env: []string{"LC_ALL=C"}}.Command(ctx, string(m), options...)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("cannot make a drive: %s: %w", bytes.TrimSpace(out), err)
	}
	return nil
}

// Scratch makes an empty drive.
func (m Maker) Scratch(ctx context.Context, path string, size int64) error {
	return m.format(ctx, path, size, "-i", "8192", "-E", "lazy_itable_init=1,nodiscard")
}

// Root returns the drive for an unpacked image, which it keeps beside that directory.
func (m Maker) Root(ctx context.Context, image string) (string, error) {
	path := image + ".ext4"
	return path, fsutil.Once(ctx, path, func(scratch string) error {
		var size int64
		files := int64(64)
		err := filepath.Walk(image, func(_ string, info fs.FileInfo, err error) error {
			if err != nil {
				return err
			}
			size += info.Size() + 2*blockSize
			files++
			return nil
		})
		if err != nil {
			return err
		}
		inodes := strconv.FormatInt(files+files/8, 10)
		extended := fmt.Sprintf("nodiscard,root_owner=%d:%d", os.Geteuid(), os.Getegid())
		return m.format(ctx, scratch, size+size/16+16<<20, "-d", image, "-N", inodes, "-E", extended)
	})
}

// Initrd writes an initial file system that holds the guest as init, a random seed, and the files of modules.
func Initrd(path, guest, modules string) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	defer f.Close()
	buffered := bufio.NewWriter(f)
	archive := cpio.NewWriter(buffered)
	add := func(name, source string) error {
		file, err := os.Open(source)
		if err != nil {
			return err
		}
		defer file.Close()
		info, err := file.Stat()
		if err != nil {
			return err
		}
		if err := archive.WriteHeader(&cpio.Header{Name: name[1:], Mode: cpio.TypeReg | 0o755, Size: info.Size()}); err != nil {
			return err
		}
		_, err = io.Copy(archive, file)
		return err
	}
	entries, err := os.ReadDir(modules)
	if err != nil {
		return err
	}
	if err := add(inside.Init, guest); err != nil {
		return err
	}
	if err := archive.WriteHeader(&cpio.Header{Name: inside.SeedFile[1:], Mode: cpio.TypeReg | 0o600, Size: seedSize}); err != nil {
		return err
	}
	if _, err := io.CopyN(archive, rand.Reader, seedSize); err != nil {
		return err
	}
	if err := archive.WriteHeader(&cpio.Header{Name: inside.ModulesDir[1:], Mode: cpio.TypeDir | 0o755}); err != nil {
		return err
	}
	for _, e := range entries {
		if err := add(inside.ModulesDir+"/"+e.Name(), filepath.Join(modules, e.Name())); err != nil {
			return err
		}
	}
	if err := archive.Close(); err != nil {
		return err
	}
	if err := buffered.Flush(); err != nil {
		return err
	}
	return f.Close()
}
