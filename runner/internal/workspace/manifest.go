package workspace

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"slices"
	"sort"
	"strings"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/runner/internal/pack"
	"github.com/agentspec/agentspec/runner/internal/store"
)

const manifestMagic = "agentspec manifest 1\n"

// A file is a regular file or a symlink of a baseline.
type file struct {
	path     string
	mode     fs.FileMode
	modified int64
	// In a snapshot this is the stamp of the user's file, and in a copy it is the stamp of the copy.
	// Its time is zero if the file could change and keep the stamp.
	stamp   fsutil.Stamp
	blob    pack.Object
	inBase  bool // The snapshot's base has some version of the file.
	inDelta bool // The base lacks this version, so the snapshot's delta has it.
}

// A manifest lists a baseline's files, and where their blobs are.
type manifest struct {
	files []file // The files are sorted by path.
	header
}

type header struct {
	Format pack.Format
	Commit store.OID
	Dated  int64    // Dated is the commit's Unix time. It is zero in a snapshot of the first release.
	Shards []string // Shards holds the name of each shard's pack.
	Base   string   // Base is the entry of the pool on which a snapshot lies.
	Hidden []string // These files are in the base, and not in the snapshot.
	Boot   string   // Boot identifies the boot of the machine during which the snapshot was made.
	// NoWhiteouts says that the delta does not hide the base's deleted files, so no overlay may lie on it.
	// Not every system can make a whiteout, and a copy needs none.
	NoWhiteouts bool
}

// Each blob lies in the pack of its shard, so a change rewrites one small pack, and no pack holds a blob that the
// commit lacks. Large files have shards of their own.
const (
	filesPerShard = 400
	maxShards     = 128
	largeFile     = 256 << 10
)

func (m *manifest) shardOf(f *file) int {
	half := uint32(len(m.Shards) / 2)
	if f.stamp.Size >= largeFile {
		return int(half + crc32.ChecksumIEEE([]byte(f.path))%half)
	}
	return int(crc32.ChecksumIEEE([]byte(f.path[:strings.LastIndexByte(f.path, '/')+1])) % half)
}

func (m *manifest) search(path string) (int, bool) {
	return slices.BinarySearchFunc(m.files, path, func(f file, path string) int { return strings.Compare(f.path, path) })
}

// below returns the files in a directory, whose path is empty or ends in a slash.
func (m *manifest) below(dir string) []file {
	from, _ := m.search(dir)
	rest := m.files[from:]
	count := sort.Search(len(rest), func(i int) bool { return !strings.HasPrefix(rest[i].path, dir) })
	return rest[:count]
}

// has reports whether there is a file, or a directory if p ends in a slash.
func (m *manifest) has(p string) bool {
	if strings.HasSuffix(p, "/") {
		return len(m.below(p)) > 0
	}
	_, found := m.search(p)
	return found
}

func (m *manifest) entries(yield func(pack.File) bool) {
	for i := range m.files {
		f := &m.files[i]
		mode := uint32(0o100644)
		if f.mode&fs.ModeSymlink != 0 {
			mode = 0o120000
		} else if f.mode&0o100 != 0 {
			mode = 0o100755
		}
		if !yield(pack.File{Path: f.path, Mode: mode, ID: f.blob.ID, Size: f.stamp.Size, Modified: f.modified}) {
			return
		}
	}
}

// recordSize is the size of a file's record without its path: eight numbers and the name of its blob.
const recordSize = 8*8 + len(pack.ID{})

// save writes the header by gob and the files by hand, which is ten times quicker.
func (m *manifest) save(path string) error {
	f, err := os.Create(path + ".next")
	if err != nil {
		return err
	}
	out := bufio.NewWriterSize(f, 128<<10)
	order := binary.LittleEndian
	_, _ = out.WriteString(manifestMagic)
	err = gob.NewEncoder(out).Encode(m.header)
	record := order.AppendUint64(nil, uint64(len(m.files)))
	for i := range m.files {
		_, _ = out.Write(record)
		e := &m.files[i]
		flags := uint64(len(e.path)) << 2
		if e.inBase {
			flags |= 1
		}
		if e.inDelta {
			flags |= 2
		}
		record = record[:0]
		for _, n := range [...]uint64{
			flags, uint64(e.mode)<<32 | uint64(e.blob.CRC), uint64(e.modified),
			e.stamp.Inode, uint64(e.stamp.Size), uint64(e.stamp.Changed),
			uint64(e.blob.Offset), uint64(e.blob.Length),
		} {
			record = order.AppendUint64(record, n)
		}
		record = append(append(record, e.blob.ID[:]...), e.path...)
	}
	_, _ = out.Write(record)
	if err == nil {
		err = out.Flush()
	}
	if err := errors.Join(err, f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), path)
}

func loadManifest(path string) (*manifest, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	m := &manifest{}
	order := binary.LittleEndian
	damaged := fmt.Errorf("%s is damaged", path)
	data, ok := bytes.CutPrefix(data, []byte(manifestMagic))
	in := bytes.NewReader(data)
	if !ok || gob.NewDecoder(in).Decode(&m.header) != nil || in.Len() < 8 {
		return nil, damaged
	}
	data = data[len(data)-in.Len():]
	m.files = make([]file, min(order.Uint64(data), maxFiles))
	data = data[8:]
	for i := range m.files {
		n := func(field int) uint64 { return order.Uint64(data[8*field:]) }
		if len(data) < recordSize || uint64(len(data)-recordSize) < n(0)>>2 {
			return nil, damaged
		}
		end := recordSize + int(n(0)>>2)
		m.files[i] = file{
			path:     string(data[recordSize:end]),
			inBase:   n(0)&1 != 0,
			inDelta:  n(0)&2 != 0,
			mode:     fs.FileMode(n(1) >> 32),
			modified: int64(n(2)),
			stamp:    fsutil.Stamp{Inode: n(3), Size: int64(n(4)), Changed: int64(n(5))},
			blob:     pack.Object{ID: pack.ID(data[64:recordSize]), Offset: int64(n(6)), Length: int64(n(7)), CRC: uint32(n(1))},
		}
		data = data[end:]
	}
	return m, nil
}
