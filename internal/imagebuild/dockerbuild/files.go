package dockerbuild

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
)

// Files are some files and symlinks of a directory.
type Files struct {
	Dir   string   // a real path
	Names []string // relative to it, in order
}

// Below returns those of f that lie in dir.
func (f Files) Below(dir string) Files {
	below := Files{Dir: filepath.Join(f.Dir, dir)}
	for _, name := range f.Names {
		if rest, ok := strings.CutPrefix(name, dir+"/"); ok || dir == "." {
			below.Names = append(below.Names, rest)
		}
	}
	return below
}

// IsLink reports whether one of them is a symlink.
func (f Files) IsLink(name string) bool {
	info, err := os.Lstat(filepath.Join(f.Dir, name))
	return err == nil && info.Mode()&fs.ModeSymlink != 0
}

// settled is how old a stamp must be before a later write is sure to change it.
const settled = 2 * time.Second

// Digest names the content of the files. It reads them only if they have been
// touched since it last did, which it remembers in the file memo.
func (f Files) Digest(ctx context.Context, memo string) (digest.Digest, error) {
	stamps, reliable := digest.SHA256.Digester(), fsutil.StampsHold(f.Dir)
	for _, name := range f.Names {
		info, err := os.Lstat(filepath.Join(f.Dir, name))
		if err != nil {
			return "", err
		}
		stamp := fsutil.StampOf(info)
		fmt.Fprintf(stamps.Hash(), "%q %v\n", name, stamp)
		reliable = reliable && time.Since(time.Unix(0, stamp.Changed)) > settled
	}
	prefix := "1 " + stamps.Digest().String() + " "
	old, _ := os.ReadFile(memo)
	if known, ok := strings.CutPrefix(string(old), prefix); ok && digest.Digest(known).Validate() == nil {
		return digest.Digest(known), nil
	}
	d, err := f.read(ctx, "")
	if err == nil && reliable && os.MkdirAll(filepath.Dir(memo), 0o700) == nil {
		_ = fsutil.WriteFile(memo, []byte(prefix+d.String()), 0o600) // without it they are read again
	}
	return d, err
}

// Copy puts the files, which must still have this digest, in the new directory dst.
// It returns the symlinks that it left out because they lead out of there.
func (f Files) Copy(ctx context.Context, dst string, want digest.Digest) (dropped []string, err error) {
	if err := os.Mkdir(dst, 0o755); err != nil {
		return nil, err
	}
	if got, err := f.read(ctx, dst); err != nil {
		return nil, err
	} else if got != want {
		return nil, advice.Errorf("try again", "files in %s changed while they were read", f.Dir)
	}
	root, err := os.OpenRoot(dst)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	for _, name := range f.Names {
		if _, err := root.Stat(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			dropped = append(dropped, name)
		}
	}
	for _, name := range dropped {
		if err := root.Remove(name); err != nil {
			return nil, err
		}
	}
	return dropped, err
}

// read hashes the files, and copies them to dst unless that is empty.
func (f Files) read(ctx context.Context, dst string) (digest.Digest, error) {
	all := digest.SHA256.Digester()
	if len(f.Names) == 0 {
		return all.Digest(), nil
	}
	root, err := os.OpenRoot(f.Dir)
	if err != nil {
		return "", err
	}
	defer root.Close()
	for _, name := range f.Names {
		to := ""
		if dst != "" {
			to = filepath.Join(dst, name)
			err = os.MkdirAll(filepath.Dir(to), 0o755)
		}
		content, readErr := readOne(root, name, to)
		if err := errors.Join(err, readErr, ctx.Err()); err != nil {
			return "", err
		}
		fmt.Fprintf(all.Hash(), "%q %q\n", name, content)
	}
	return all.Digest(), nil
}

// readOne describes a file by its content and its mode as git knows it, and copies it to dst unless that is empty.
func readOne(root *os.Root, name, dst string) (string, error) {
	if target, err := root.Readlink(name); err == nil {
		if dst != "" {
			err = os.Symlink(target, dst)
		}
		return "link " + target, err
	}
	file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return "", err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return "", cmp.Or[error](err, &fs.PathError{Op: "read", Path: name, Err: fsutil.ErrNotRegular})
	}
	mode, sum := fs.FileMode(0o644), sha256.New()
	if info.Mode()&0o100 != 0 {
		mode = 0o755
	}
	if dst == "" {
		_, err = io.Copy(sum, file)
	} else {
		err = fsutil.Create(dst, io.TeeReader(file, sum), mode)
	}
	return fmt.Sprintf("%o %x", mode, sum.Sum(nil)), err
}
