package image

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/agentspec/agentspec/compiler/plan"

	securejoin "github.com/cyphar/filepath-securejoin"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/sys/unix"

	"github.com/agentspec/agentspec/internal/base/fsutil"
)

// See https://github.com/opencontainers/image-spec/blob/main/layer.md#whiteouts.
const (
	whiteoutPrefix = ".wh."
	opaqueWhiteout = ".wh..wh..opq"
	maxEntries     = 10_000_000
	fileCost       = 8 << 10 // A file is charged this besides its content, for its inode, its name and its last block.
)

// An unpacker applies layers to a directory that no other process uses.
//
// Every file belongs to the caller, who is the one user that a sandbox maps.
// Devices, extended attributes and set-id bits are left out. On a case-insensitive
// disk, names are spelled by [fsutil.MarkCase], since Linux has files that differ only in case.
type unpacker struct {
	root           string
	markCase       bool  // The disk is case-insensitive.
	limit          int64 // If it is set, it bounds the bytes in place of maxBytes.
	bytes, entries int64
	written        map[string]bool // The current layer wrote these paths. Its whiteouts hide only those of lower layers.

	// charge, if it is set, is asked before each piece of the disk is used.
	charge func(bytes int64) error
}

func (u *unpacker) layer(ctx context.Context, packed io.Reader) error {
	buffered := bufio.NewReaderSize(packed, 1<<20)
	var stream io.Reader = buffered
	switch magic, _ := buffered.Peek(4); {
	case bytes.HasPrefix(magic, []byte{0x1f, 0x8b}):
		z, err := gzip.NewReader(buffered)
		if err != nil {
			return err
		}
		stream = z
	case bytes.Equal(magic, []byte{0x28, 0xb5, 0x2f, 0xfd}):
		z, err := zstd.NewReader(buffered, zstd.WithDecoderMaxWindow(1<<27))
		if err != nil {
			return err
		}
		defer z.Close()
		stream = z
	}
	u.written = map[string]bool{}
	archive := tar.NewReader(stream)
	for ctx.Err() == nil {
		h, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		u.bytes += min(max(h.Size, 0), maxBytes+1)
		u.entries++
		if limit := cmp.Or(u.limit, maxBytes); u.bytes > limit || u.entries > min(maxEntries, limit>>12) {
			return fmt.Errorf("it unpacks to more than %v or %d files", plan.Bytes(limit), min(maxEntries, limit>>12))
		}
		if err := u.take(fileCost + max(h.Size, 0)); err != nil {
			return err
		}
		if err := u.entry(h, archive); err != nil {
			return fmt.Errorf("entry %q: %w", h.Name, err)
		}
	}
	return ctx.Err()
}

func (u *unpacker) take(bytes int64) error {
	if u.charge == nil {
		return nil
	}
	return u.charge(bytes)
}

// locate resolves the parents of name as if root were "/", and leaves its last element alone.
func (u *unpacker) locate(name string) (dir, base string, err error) {
	if clean := path.Clean(strings.TrimLeft(name, "/")); fsutil.Within(clean, "..") {
		return "", "", fmt.Errorf("%q leaves the image's root", name)
	}
	dir, base = path.Split(path.Clean("/" + name))
	dir, err = securejoin.SecureJoin(u.root, dir)
	return dir, base, err
}

func (u *unpacker) entry(h *tar.Header, content io.Reader) error {
	if u.markCase {
		h.Name = fsutil.MarkCase(h.Name)
		h.Linkname = fsutil.MarkCase(h.Linkname)
	}
	dir, base, err := u.locate(h.Name)
	if err != nil {
		return err
	}
	if base == "" || h.Typeflag == tar.TypeXGlobalHeader || strings.Contains(dir[len(u.root):], "/"+whiteoutPrefix) {
		return nil
	}
	if base == opaqueWhiteout {
		if err := u.makeParents(dir); err != nil {
			return err
		}
		return u.hideBelow(dir)
	}
	if hidden, ok := strings.CutPrefix(base, whiteoutPrefix); ok {
		if hidden == "" || hidden == "." || hidden == ".." {
			return errors.New("a whiteout must name a file")
		}
		return u.hide(filepath.Join(dir, hidden))
	}

	dest := filepath.Join(dir, base)
	if err := u.makeParents(dir); err != nil {
		return err
	}
	u.written[dest] = true
	if old, err := os.Lstat(dest); err == nil && (!old.IsDir() || h.Typeflag != tar.TypeDir) {
		if err := os.RemoveAll(dest); err != nil {
			return err
		}
	}
	perm := fs.FileMode(h.Mode) & fs.ModePerm
	switch h.Typeflag {
	case tar.TypeDir:
		if err := os.MkdirAll(dest, 0o700); err != nil {
			return err
		}
		return os.Chmod(dest, perm|0o700|h.FileInfo().Mode()&fs.ModeSticky)
	case tar.TypeReg, tar.TypeGNUSparse:
		if err := fsutil.Create(dest, content, perm|0o400); err != nil {
			return err
		}
		return os.Chtimes(dest, h.ModTime, h.ModTime) // Python's bytecode is valid only for its source's time.
	case tar.TypeSymlink:
		return os.Symlink(h.Linkname, dest)
	case tar.TypeLink:
		return u.link(h.Linkname, dest)
	}
	return nil
}

func (u *unpacker) link(target, dest string) error {
	dir, base, err := u.locate(target)
	if err != nil {
		return err
	}
	// Builders that link all empty files together may link one to a whiteout, which is never stored.
	if strings.HasPrefix(base, whiteoutPrefix) {
		return fsutil.Create(dest, strings.NewReader(""), 0o644)
	}
	// Unlike link, linkat never follows a final symlink.
	if err := unix.Linkat(unix.AT_FDCWD, filepath.Join(dir, base), unix.AT_FDCWD, dest, 0); err != nil {
		return fmt.Errorf("hard link to %q: %w", target, err)
	}
	return nil
}

func (u *unpacker) makeParents(dir string) error {
	for p := dir; p != u.root && !u.written[p]; p = filepath.Dir(p) {
		if err := u.take(fileCost); err != nil { // One short entry can imply many directories.
			return err
		}
		u.written[p] = true
	}
	return os.MkdirAll(dir, 0o755)
}

// hide removes what lower layers put at p.
func (u *unpacker) hide(p string) error {
	if !u.written[p] {
		if err := os.RemoveAll(p); !errors.Is(err, syscall.ENOTDIR) {
			return err
		}
		return nil
	}
	if info, err := os.Lstat(p); err == nil && info.IsDir() {
		return u.hideBelow(p)
	}
	return nil
}

func (u *unpacker) hideBelow(dir string) error {
	entries, err := os.ReadDir(dir)
	for _, e := range entries {
		if err := u.hide(filepath.Join(dir, e.Name())); err != nil {
			return err
		}
	}
	return err
}
