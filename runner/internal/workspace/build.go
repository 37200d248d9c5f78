package workspace

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/runner/internal/pack"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// A build copies files of the user's and packs them. Each is packed from the very bytes
// that were copied, so the two agree even if the user is saving it at that moment.
type build struct {
	*manifest
	from, to string
	packs    string
	restamp  bool // the stamps are to be the copy's

	// The packs that hold the blobs which are known already. A shard that is not dirty is linked from there.
	oldPacks  string
	oldShards []string
	dirty     []bool
}

// errMoved is the error for a file that was deleted, or changed in kind or much in size, since it was listed.
var errMoved = errors.New("the workspace kept changing while it was copied")

func newManifest(files []file, format string) *manifest {
	return &manifest{files, header{Format: pack.Format(format), Shards: make([]string, 2*min(1+len(files)/filesPerShard, maxShards))}}
}

func (b *build) run(ctx context.Context) error {
	members := make([][]*file, len(b.Shards))
	for i := range b.files {
		if k := b.shardOf(&b.files[i]); b.dirty == nil || b.dirty[k] {
			members[k] = append(members[k], &b.files[i])
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(2 * runtime.GOMAXPROCS(0))
	for k := range b.Shards {
		if b.dirty != nil && !b.dirty[k] && b.oldShards[k] != "" {
			b.Shards[k] = b.oldShards[k]
			group.Go(func() error { return b.linkPack(b.Shards[k]) })
		} else if len(members[k]) > 0 {
			group.Go(func() error { return b.shard(ctx, k, members[k]) })
		}
	}
	return group.Wait()
}

func (b *build) linkPack(name string) error {
	for _, file := range []string{name + ".pack", name + ".idx"} {
		if err := os.Link(filepath.Join(b.oldPacks, file), filepath.Join(b.packs, file)); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

func (b *build) shard(ctx context.Context, k int, members []*file) error {
	w, err := pack.Create(b.packs, b.Format)
	if err != nil {
		return err
	}
	defer w.Abandon()
	var old *os.File
	if b.dirty != nil && b.oldShards[k] != "" {
		if old, err = os.Open(filepath.Join(b.oldPacks, b.oldShards[k]+".pack")); err != nil {
			return err
		}
		defer old.Close()
	}
	c := copier{build: b, pack: w, buffer: make([]byte, largeFile)}
	defer c.close()
	for _, f := range members {
		if ctx.Err() != nil {
			err = ctx.Err()
		} else if f.blob.Length > 0 {
			f.blob, err = w.Carry(old, f.blob)
		} else if err = c.copy(f); err != nil {
			err = &fs.PathError{Op: "copy", Path: f.path, Err: err}
		}
		if errors.Is(err, fs.ErrPermission) {
			return advice.Wrap(err, "make it readable, or leave it out with  workspace: exclude: [...]")
		} else if err != nil {
			return err
		}
	}
	b.Shards[k], err = w.Finish()
	return err
}

// A copier works by descriptors and system calls, which for small files is twice as quick as package os.
type copier struct {
	*build
	pack     *pack.Writer
	buffer   []byte
	dir      string
	src, dst *os.File
}

func (c *copier) close() { _, _ = c.src.Close(), c.dst.Close() }

func (c *copier) enter(dir string) (err error) {
	if dir == c.dir && c.dst != nil {
		return nil
	}
	c.close()
	if c.src, err = os.Open(filepath.Join(c.from, dir)); err != nil {
		return errMoved
	}
	if err := os.MkdirAll(filepath.Join(c.to, dir), 0o755); err != nil {
		return err
	}
	c.dir = dir
	c.dst, err = os.Open(filepath.Join(c.to, dir))
	return err
}

// copy keeps the time of modification, which make and its like go by.
func (c *copier) copy(f *file) (err error) {
	dir, name := path.Split(f.path)
	if err := c.enter(dir); err != nil {
		return err
	}
	switch {
	case f.mode&fs.ModeSymlink != 0:
		err = c.symlink(f, name)
	case f.stamp.Size < largeFile && !fsutil.ClonesSmallFiles:
		err = c.small(f, name)
	default:
		err = c.large(f, name)
	}
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ELOOP) || errors.Is(err, unix.EISDIR) {
		return errMoved
	} else if err != nil {
		return err
	}
	when := unix.NsecToTimespec(f.modified)
	if err := unix.UtimesNanoAt(int(c.dst.Fd()), name, []unix.Timespec{when, when}, unix.AT_SYMLINK_NOFOLLOW); err != nil || !c.restamp {
		return err
	}
	var st unix.Stat_t
	err = unix.Fstatat(int(c.dst.Fd()), name, &st, unix.AT_SYMLINK_NOFOLLOW)
	f.stamp = fsutil.StampAt(&st)
	return err
}

// add packs f. If its size is not the listed one, it is being written, and is to be read again next time.
func (c *copier) add(f *file, size int64, content io.Reader) (err error) {
	if (size < largeFile) != (f.stamp.Size < largeFile) {
		return errMoved
	} else if size != f.stamp.Size {
		f.stamp = fsutil.Stamp{Size: size}
	}
	f.blob, err = c.pack.Add(pack.Blob, size, content)
	return err
}

func (c *copier) symlink(f *file, name string) error {
	n, err := unix.Readlinkat(int(c.src.Fd()), name, c.buffer)
	if err != nil {
		return errMoved
	}
	if err := unix.Symlinkat(string(c.buffer[:n]), int(c.dst.Fd()), name); err != nil {
		return err
	}
	return c.add(f, int64(n), bytes.NewReader(c.buffer[:n]))
}

func (c *copier) small(f *file, name string) error {
	in, err := unix.Openat(int(c.src.Fd()), name, fsutil.NoFollow|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	size := 0
	for n := 1; n > 0 && size < len(c.buffer) && (size == 0 || size != int(f.stamp.Size)); size += n {
		if n, err = unix.Read(in, c.buffer[size:]); err != nil {
			unix.Close(in)
			return err
		}
	}
	unix.Close(in)
	out, err := unix.Openat(int(c.dst.Fd()), name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	for rest, n := c.buffer[:size], 0; len(rest) > 0 && err == nil; rest = rest[max(n, 0):] {
		n, err = unix.Write(out, rest)
	}
	if err == nil {
		err = unix.Fchmod(out, uint32(f.mode.Perm()|0o400))
	}
	if err := errors.Join(err, unix.Close(out)); err != nil {
		return err
	}
	return c.add(f, int64(size), bytes.NewReader(c.buffer[:size]))
}

func (c *copier) large(f *file, name string) error {
	in, err := os.OpenFile(filepath.Join(c.src.Name(), name), fsutil.NoFollow, 0)
	if err != nil {
		return err
	}
	defer in.Close()
	to := filepath.Join(c.dst.Name(), name)
	if err := fsutil.Clone(to, in, f.mode.Perm()|0o400); err != nil {
		return err
	}
	copied, err := os.Open(to)
	if err != nil {
		return err
	}
	defer copied.Close()
	info, err := copied.Stat()
	if err != nil {
		return err
	}
	return c.add(f, info.Size(), copied)
}

// commit packs the trees and a commit, and writes the index.
func (b *build) commit(index string) error {
	var group errgroup.Group
	group.Go(func() error {
		f, err := os.Create(index)
		if err != nil {
			return err
		}
		return errors.Join(b.Format.WriteIndex(f, len(b.files), b.entries), f.Close())
	})
	group.Go(func() error {
		w, err := pack.Create(b.packs, b.Format)
		if err != nil {
			return err
		}
		defer w.Abandon()
		id, err := w.AddCommit(b.entries, "Baseline")
		if b.Commit = store.OID(b.Format.Hex(id)); err == nil {
			_, err = w.Finish()
		}
		return err
	})
	return group.Wait()
}
