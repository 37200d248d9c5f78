package pack

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"iter"
	"strconv"
	"strings"
	"time"
)

// A File is an entry of a commit.
type File struct {
	Path     string
	Mode     uint32 // Mode is git's: 0o100644, 0o100755, 0o120000, or 0o160000 for a submodule.
	ID       ID
	Size     int64
	Modified int64 // Modified is a Unix time in nanoseconds.
	Omitted  bool  // Git is to expect no file in the work tree, as outside a sparse checkout.
}

// A Header is all of a commit but its files.
type Header struct {
	Parent  string // Parent is empty for the first commit.
	Time    time.Time
	Message string
}

// AddCommit adds a commit and its trees. The files are sorted by path.
func (w *Writer) AddCommit(files iter.Seq[File], h Header) (ID, error) {
	root, err := w.AddTree(files)
	if err != nil {
		return ID{}, err
	}
	data := fmt.Appendf(nil, "tree %s\n", w.format.Hex(root))
	if h.Parent != "" {
		data = fmt.Appendf(data, "parent %s\n", h.Parent)
	}
	who := fmt.Sprintf("agentspec <agentspec@localhost> %d +0000", h.Time.Unix())
	data = fmt.Appendf(data, "author %s\ncommitter %[1]s\n\n%s\n", who, h.Message)
	commit, err := w.Add(Commit, int64(len(data)), bytes.NewReader(data))
	return commit.ID, err
}

// AddTree adds the trees of files that are sorted by path, and returns the top one.
func (w *Writer) AddTree(files iter.Seq[File]) (ID, error) {
	// An openTree is a directory on the way to the current file, whose entries are not all known yet.
	type openTree struct {
		prefix  string
		entries []byte
	}
	var failure error
	add := func(kind Kind, data []byte) ID {
		o, err := w.Add(kind, int64(len(data)), bytes.NewReader(data))
		failure = cmp.Or(failure, err)
		return o.ID
	}
	stack := []openTree{{}}
	addEntry := func(mode uint32, path string, id ID) {
		top := &stack[len(stack)-1]
		top.entries = strconv.AppendUint(top.entries, uint64(mode), 8)
		top.entries = append(top.entries, ' ')
		top.entries = append(top.entries, path[len(top.prefix):]...)
		top.entries = append(top.entries, 0)
		top.entries = append(top.entries, w.format.raw(&id)...)
	}
	closeTreesOutside := func(path string) {
		for top := stack[len(stack)-1]; !strings.HasPrefix(path, top.prefix); top = stack[len(stack)-1] {
			stack = stack[:len(stack)-1]
			addEntry(0o40000, top.prefix[:len(top.prefix)-1], add(Tree, top.entries))
		}
	}
	for f := range files {
		closeTreesOutside(f.Path)
		for at := len(stack[len(stack)-1].prefix); at < len(f.Path); at++ {
			if f.Path[at] == '/' {
				stack = append(stack, openTree{prefix: f.Path[:at+1]})
			}
		}
		addEntry(f.Mode, f.Path, f.ID)
	}
	closeTreesOutside("")
	root := add(Tree, stack[0].entries)
	return root, failure
}

// WriteIndex writes the index of a work tree whose git compares only times of modification and sizes.
// The files are sorted by path.
func (f Format) WriteIndex(w io.Writer, count int, files iter.Seq[File]) error {
	order := binary.BigEndian
	h := f.hash()
	out := bufio.NewWriterSize(io.MultiWriter(w, h), 128<<10)
	const hasMoreFlags, skipWorkTree = 0x4000, 0x4000
	version := uint32(2)
	for file := range files {
		if file.Omitted {
			version = 3 // It adds a second word of flags.
		}
	}
	entry := order.AppendUint32([]byte("DIRC"), version)
	entry = order.AppendUint32(entry, uint32(count))
	_, _ = out.Write(entry)
	var zeros [8]byte
	for file := range files {
		entry = append(entry[:0], zeros[:]...) // The time of the last change of status is left out.
		entry = order.AppendUint32(entry, uint32(file.Modified/1e9))
		entry = order.AppendUint32(entry, uint32(file.Modified%1e9))
		entry = append(entry, zeros[:]...) // The device and the inode are left out.
		entry = order.AppendUint32(entry, file.Mode)
		entry = append(entry, zeros[:]...) // The owner and the group are left out.
		entry = order.AppendUint32(entry, uint32(file.Size))
		entry = append(entry, f.raw(&file.ID)...)
		flags := uint16(min(len(file.Path), 0xfff))
		if file.Omitted {
			entry = order.AppendUint16(entry, flags|hasMoreFlags)
			flags = skipWorkTree
		}
		entry = order.AppendUint16(entry, flags)
		entry = append(entry, file.Path...)
		entry = append(entry, zeros[len(entry)%8:]...) // At least one zero pads the entry to a multiple of eight bytes.
		_, _ = out.Write(entry)
	}
	if err := out.Flush(); err != nil {
		return err
	}
	_, err := w.Write(h.Sum(nil))
	return err
}
