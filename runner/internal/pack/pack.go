// Package pack writes git's packs, trees and index. For a baseline that is several times quicker
// than git's own import, and lets an unchanged blob be carried into a new pack without being read as a file.
//
// See gitformat-pack(5) and gitformat-index(5).
package pack

import (
	"bufio"
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"hash"
	"hash/adler32"
	"hash/crc32"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/agentspec/agentspec/internal/base/fsutil"
)

// A Format is a repository's hash: "sha1" or "sha256".
type Format string

func (f Format) hash() hash.Hash {
	if f == "sha256" {
		return sha256.New()
	}
	return sha1.New()
}

// An ID names an object. A SHA-1 is shorter than an ID, and is padded with zeros.
type ID [sha256.Size]byte

func (f Format) raw(id *ID) []byte {
	if f == "sha256" {
		return id[:]
	}
	return id[:sha1.Size]
}

// Hex returns id as git prints it.
func (f Format) Hex(id ID) string { return hex.EncodeToString(f.raw(&id)) }

// ParseID undoes [Format.Hex], for a name that git or Hex printed.
func ParseID(name string) (id ID) {
	raw, _ := hex.DecodeString(name)
	copy(id[:], raw)
	return id
}

// A Kind is a type of object, by its number in a pack.
type Kind byte

// The kinds.
const (
	Commit Kind = iota + 1
	Tree
	Blob
)

var kindNames = [...]string{Commit: "commit ", Tree: "tree ", Blob: "blob "}

// start returns a hash that has taken an object's header, and is ready for its content.
func (f Format) start(kind Kind, size int64) hash.Hash {
	h := f.hash()
	header := strconv.AppendInt([]byte(kindNames[kind]), size, 10)
	h.Write(append(header, 0))
	return h
}

// Hash returns the name of a blob.
func (f Format) Hash(size int64, content io.Reader) (id ID, err error) {
	h := f.start(Blob, size)
	_, err = io.CopyN(h, content, size)
	h.Sum(id[:0])
	return id, err
}

// An Object says where a git object lies within a pack.
type Object struct {
	ID             ID
	Offset, Length int64
	CRC            uint32
}

const (
	headerSize = 12
	blockSize  = 1<<16 - 1 // This is the most that deflate stores in one uncompressed block.
)

// A Writer makes one pack, without compression. It must be finished or abandoned.
type Writer struct {
	format  Format
	file    *os.File
	out     *bufio.Writer
	end     int64
	objects map[ID]Object
	block   []byte
}

// Create starts a pack in dir.
func Create(dir string, format Format) (*Writer, error) {
	f, err := os.CreateTemp(dir, "tmp_pack_")
	if err != nil {
		return nil, err
	}
	w := &Writer{
		format:  format,
		file:    f,
		out:     bufio.NewWriterSize(f, 128<<10),
		end:     headerSize,
		objects: map[ID]Object{},
		block:   make([]byte, blockSize),
	}
	_, err = w.out.Write(make([]byte, headerSize))
	return w, err
}

// Add adds an object of exactly size bytes, unless the pack has it.
func (w *Writer) Add(kind Kind, size int64, content io.Reader) (Object, error) {
	o := Object{Offset: w.end}
	name := w.format.start(kind, size)
	checksum := adler32.New()
	emit := func(p []byte) {
		_, _ = w.out.Write(p) // An error shows when the pack is flushed.
		o.CRC = crc32.Update(o.CRC, crc32.IEEETable, p)
		o.Length += int64(len(p))
	}
	head := []byte{byte(kind)<<4 | byte(size&15)}
	for rest := size >> 4; rest > 0; rest >>= 7 {
		head[len(head)-1] |= 0x80
		head = append(head, byte(rest&0x7f))
	}
	head = append(head, 0x78, 0x01) // These two bytes start a zlib stream.
	left := size
	var final byte // It is 1 in the header of deflate's last block.
	for final == 0 {
		block := w.block[:min(left, blockSize)]
		if _, err := io.ReadFull(content, block); err != nil {
			return o, err
		}
		name.Write(block)
		checksum.Write(block)
		left -= int64(len(block))
		if left == 0 {
			final = 1
			name.Sum(o.ID[:0])
			if old, has := w.objects[o.ID]; has {
				return old, w.rewind(o)
			}
		}
		head = append(head, final)
		head = binary.LittleEndian.AppendUint16(head, uint16(len(block)))
		head = binary.LittleEndian.AppendUint16(head, ^uint16(len(block)))
		emit(head)
		emit(block)
		head = head[:0]
	}
	emit(checksum.Sum(nil))
	w.objects[o.ID] = o
	w.end += o.Length
	return o, nil
}

// rewind takes back what has been written of o.
func (w *Writer) rewind(o Object) error {
	if o.Length == 0 {
		return nil
	}
	if err := w.out.Flush(); err != nil {
		return err
	}
	if err := w.file.Truncate(o.Offset); err != nil {
		return err
	}
	_, err := w.file.Seek(o.Offset, io.SeekStart)
	return err
}

// Carry adds an object of another pack.
func (w *Writer) Carry(from io.ReaderAt, o Object) (Object, error) {
	if old, has := w.objects[o.ID]; has {
		return old, nil
	}
	end := o.Offset + o.Length
	for at := o.Offset; at < end; at += blockSize {
		block := w.block[:min(end-at, blockSize)]
		if _, err := from.ReadAt(block, at); err != nil {
			return o, err
		}
		_, _ = w.out.Write(block)
	}
	o.Offset = w.end
	w.objects[o.ID] = o
	w.end += o.Length
	return o, nil
}

// Abandon removes a pack that was not finished.
func (w *Writer) Abandon() {
	if w.file.Close() == nil {
		_ = os.Remove(w.file.Name())
	}
}

// Finish writes NAME.pack and NAME.idx, and returns NAME. The name is empty if there were no objects.
func (w *Writer) Finish() (string, error) {
	defer w.Abandon()
	if len(w.objects) == 0 {
		return "", nil
	}
	order := binary.BigEndian
	h := w.format.hash()
	if err := w.out.Flush(); err != nil {
		return "", err
	}
	header := order.AppendUint32([]byte("PACK\x00\x00\x00\x02"), uint32(len(w.objects)))
	if _, err := w.file.WriteAt(header, 0); err != nil {
		return "", err
	}
	if _, err := io.CopyBuffer(h, io.NewSectionReader(w.file, 0, w.end), w.block); err != nil {
		return "", err
	}
	checksum := h.Sum(nil)
	if _, err := w.file.Write(checksum); err != nil {
		return "", err
	}
	if err := w.file.Chmod(0o444); err != nil {
		return "", err
	}
	name := "pack-" + hex.EncodeToString(checksum)
	path := filepath.Join(filepath.Dir(w.file.Name()), name)
	err := fsutil.Create(path+".idx", bytes.NewReader(w.index(checksum)), 0o444)
	if errors.Is(err, fs.ErrExist) {
		return name, nil // Another pack has the same objects.
	}
	if err != nil {
		return "", err
	}
	if err := w.file.Close(); err != nil {
		return "", err
	}
	return name, os.Rename(w.file.Name(), path+".pack")
}

// index returns the content of the .idx file for the pack that has this checksum.
func (w *Writer) index(checksum []byte) []byte {
	order := binary.BigEndian
	objects := slices.SortedFunc(maps.Values(w.objects), func(a, b Object) int { return bytes.Compare(a.ID[:], b.ID[:]) })
	index := append(make([]byte, 0, 2048+44*len(objects)), "\xfftOc\x00\x00\x00\x02"...)
	// The fan-out table counts the objects whose names start with at most each byte.
	n := 0
	for first := range 256 {
		for n < len(objects) && int(objects[n].ID[0]) <= first {
			n++
		}
		index = order.AppendUint32(index, uint32(n))
	}
	var sums, offsets, large []byte
	for _, o := range objects {
		index = append(index, w.format.raw(&o.ID)...)
		sums = order.AppendUint32(sums, o.CRC)
		if o.Offset < 1<<31 {
			offsets = order.AppendUint32(offsets, uint32(o.Offset))
		} else {
			offsets = order.AppendUint32(offsets, 1<<31|uint32(len(large)/8))
			large = order.AppendUint64(large, uint64(o.Offset))
		}
	}
	return w.format.appendChecksum(slices.Concat(index, sums, offsets, large, checksum))
}

func (f Format) appendChecksum(data []byte) []byte {
	h := f.hash()
	h.Write(data)
	return h.Sum(data)
}
