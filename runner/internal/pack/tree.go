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
)

// A File is an entry of a commit.
type File struct {
	Path     string
	Mode     uint32 // as git has it: 0o100644, 0o100755 or 0o120000
	ID       ID
	Size     int64
	Modified int64 // in nanoseconds
}

// AddCommit adds a commit with no parent, and its trees. The files are sorted by path.
func (w *Writer) AddCommit(files iter.Seq[File], message string) (ID, error) {
	type open struct {
		prefix  string
		entries []byte
	}
	var failure error
	add := func(kind Kind, data []byte) ID {
		o, err := w.Add(kind, int64(len(data)), bytes.NewReader(data))
		failure = cmp.Or(failure, err)
		return o.ID
	}
	stack := []open{{}}
	enter := func(mode uint32, path string, id ID) {
		top := &stack[len(stack)-1]
		top.entries = append(append(append(append(strconv.AppendUint(top.entries, uint64(mode), 8), ' '), path[len(top.prefix):]...), 0), w.format.raw(&id)...)
	}
	leaveFor := func(path string) {
		for top := stack[len(stack)-1]; !strings.HasPrefix(path, top.prefix); top = stack[len(stack)-1] {
			stack = stack[:len(stack)-1]
			enter(0o40000, top.prefix[:len(top.prefix)-1], add(Tree, top.entries))
		}
	}
	for f := range files {
		leaveFor(f.Path)
		for at := len(stack[len(stack)-1].prefix); at < len(f.Path); at++ {
			if f.Path[at] == '/' {
				stack = append(stack, open{prefix: f.Path[:at+1]})
			}
		}
		enter(f.Mode, f.Path, f.ID)
	}
	leaveFor("")
	const who = "agentspec <agentspec@localhost> 0 +0000"
	commit := add(Commit, fmt.Appendf(nil, "tree %s\nauthor %s\ncommitter %[2]s\n\n%s\n", w.format.Hex(add(Tree, stack[0].entries)), who, message))
	return commit, failure
}

// WriteIndex writes the index of a work tree whose git compares only times of modification and sizes. The files are sorted by path.
func (f Format) WriteIndex(w io.Writer, count int, files iter.Seq[File]) error {
	order, h := binary.BigEndian, f.hash()
	out := bufio.NewWriterSize(io.MultiWriter(w, h), 128<<10)
	entry := order.AppendUint32([]byte("DIRC\x00\x00\x00\x02"), uint32(count))
	_, _ = out.Write(entry)
	var zeros [8]byte
	for file := range files {
		entry = order.AppendUint32(order.AppendUint32(append(entry[:0], zeros[:]...), uint32(file.Modified/1e9)), uint32(file.Modified%1e9))
		entry = order.AppendUint32(append(order.AppendUint32(append(entry, zeros[:]...), file.Mode), zeros[:]...), uint32(file.Size))
		entry = append(order.AppendUint16(append(entry, f.raw(&file.ID)...), uint16(min(len(file.Path), 0xfff))), file.Path...)
		_, _ = out.Write(append(entry, zeros[len(entry)%8:]...))
	}
	if err := out.Flush(); err != nil {
		return err
	}
	_, err := w.Write(h.Sum(nil))
	return err
}
