package workspace

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"time"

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
	restamp  bool        // If restamp is set, each file gets the stamp of its copy.
	sameAs   pack.Header // If sameAs is set, the commit is made as an earlier one was.

	// oldPacks is the directory of the packs whose blobs are known already. A shard that is not dirty is linked from there.
	oldPacks  string
	oldShards []string
	dirty     []bool
}

// errFileChanged is the error for a file that was deleted, or changed in kind or much in size, since it was listed.
var errFileChanged = errors.New("the workspace kept changing while it was copied")

func newManifest(files []file, format string) *manifest {
	shards := 2 * min(1+len(files)/filesPerShard, maxShards)
	return &manifest{files, header{Format: pack.Format(format), Shards: make([]string, shards)}}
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
			group.Go(func() error { return b.packShard(ctx, k, members[k]) })
		}
	}
	return group.Wait()
}

func (b *build) linkPack(name string) error {
	for _, file := range []string{name + ".pack", name + ".idx"} {
		err := os.Link(filepath.Join(b.oldPacks, file), filepath.Join(b.packs, file))
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

// packShard writes the pack of shard k. It copies the members whose blobs no older pack holds.
func (b *build) packShard(ctx context.Context, k int, members []*file) error {
	w, err := pack.Create(b.packs, b.Format)
	if err != nil {
		return err
	}
	defer w.Abandon()
	var old *os.File
	if b.dirty != nil && b.oldShards[k] != "" {
		old, err = os.Open(filepath.Join(b.oldPacks, b.oldShards[k]+".pack"))
		if err != nil {
			return err
		}
		defer old.Close()
	}
	c := copier{build: b, pack: w, buffer: make([]byte, largeFile)}
	defer c.close()
	for _, f := range members {
		if err := ctx.Err(); err != nil {
			return err
		}
		if f.blob.Length > 0 {
			f.blob, err = w.Carry(old, f.blob)
		} else {
			err = c.copy(f)
			if err != nil {
				err = &fs.PathError{Op: "copy", Path: f.path, Err: err}
			}
		}
		if errors.Is(err, fs.ErrPermission) {
			return advice.Wrap(err, "make it readable, or leave it out with  workspace: exclude: [...]")
		}
		if err != nil {
			return err
		}
	}
	b.Shards[k], err = w.Finish()
	return err
}

// A copier works by descriptors and system calls, which for small files is twice as quick as package os.
type copier struct {
	*build
	pack     *pack.Writer // It is nil for files that are packed already.
	buffer   []byte
	dir      string
	src, dst *os.File
}

func (c *copier) close() {
	c.src.Close()
	c.dst.Close()
}

func (c *copier) enter(dir string) (err error) {
	if dir == c.dir && c.dst != nil {
		return nil
	}
	c.close()
	c.src, err = os.Open(filepath.Join(c.from, dir))
	if err != nil {
		return errFileChanged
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
		err = c.copySymlink(f, name)
	case f.stamp.Size < largeFile && !fsutil.ClonesSmallFiles:
		err = c.copySmall(f, name)
	default:
		err = c.copyLarge(f, name)
	}
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ELOOP) || errors.Is(err, unix.EISDIR) {
		return errFileChanged
	}
	if err != nil {
		return err
	}
	when := unix.NsecToTimespec(f.modified)
	err = unix.UtimesNanoAt(int(c.dst.Fd()), name, []unix.Timespec{when, when}, unix.AT_SYMLINK_NOFOLLOW)
	if err != nil || !c.restamp {
		return err
	}
	var st unix.Stat_t
	err = unix.Fstatat(int(c.dst.Fd()), name, &st, unix.AT_SYMLINK_NOFOLLOW)
	f.stamp = fsutil.StampAt(&st)
	return err
}

// add packs f. If its size is not the listed one, it is being written, and is to be read again next time.
func (c *copier) add(f *file, size int64, content io.Reader) (err error) {
	if c.pack == nil && size != f.stamp.Size {
		return errFileChanged
	}
	if c.pack == nil {
		return nil
	}
	if (size < largeFile) != (f.stamp.Size < largeFile) {
		return errFileChanged
	}
	if size != f.stamp.Size {
		f.stamp = fsutil.Stamp{Size: size}
	}
	f.blob, err = c.pack.Add(pack.Blob, size, content)
	return err
}

func (c *copier) copySymlink(f *file, name string) error {
	n, err := unix.Readlinkat(int(c.src.Fd()), name, c.buffer)
	if err != nil {
		return errFileChanged
	}
	if err := unix.Symlinkat(string(c.buffer[:n]), int(c.dst.Fd()), name); err != nil {
		return err
	}
	return c.add(f, int64(n), bytes.NewReader(c.buffer[:n]))
}

func (c *copier) copySmall(f *file, name string) error {
	content, err := c.readSmall(name, int(f.stamp.Size))
	if err != nil {
		return err
	}
	out, err := unix.Openat(int(c.dst.Fd()), name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	err = writeAll(out, content)
	if err == nil {
		err = unix.Fchmod(out, uint32(f.mode.Perm()|0o400))
	}
	if err := errors.Join(err, unix.Close(out)); err != nil {
		return err
	}
	return c.add(f, int64(len(content)), bytes.NewReader(content))
}

// readSmall reads a file into the buffer. If a read ends at the listed size, it saves the system call that would find the end.
func (c *copier) readSmall(name string, listedSize int) ([]byte, error) {
	in, err := unix.Openat(int(c.src.Fd()), name, fsutil.NoFollow|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(in)
	size := 0
	for {
		n, err := unix.Read(in, c.buffer[size:])
		if err != nil {
			return nil, err
		}
		size += n
		if n == 0 || size == listedSize || size == len(c.buffer) {
			return c.buffer[:size], nil
		}
	}
}

func writeAll(fd int, data []byte) error {
	for len(data) > 0 {
		n, err := unix.Write(fd, data)
		if err != nil {
			return err
		}
		data = data[n:]
	}
	return nil
}

func (c *copier) copyLarge(f *file, name string) error {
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
		header := cmp.Or(b.sameAs, pack.Header{Time: time.Now(), Message: baselineMessage})
		b.Dated = header.Time.Unix()
		id, err := w.AddCommit(b.entries, header)
		if err != nil {
			return err
		}
		b.Commit = store.OID(b.Format.Hex(id))
		_, err = w.Finish()
		return err
	})
	return group.Wait()
}
