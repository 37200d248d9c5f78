package service

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"sync"

	"github.com/agentspec/agentspec/internal/secret"
	"github.com/agentspec/agentspec/runner/internal/terminal"
)

// maxOutputFile bounds each of the two files that hold the end of a service's output.
const maxOutputFile = 4 << 20

// olderFile returns the file that holds what came before the one at path.
func olderFile(path string) string { return path + "~" }

// An Output keeps the end of what a service prints, with secrets masked. What cannot be written is dropped,
// so that a full disk does not stall the service.
type Output struct {
	path    string
	needles func() secret.Needles
	limit   int64
	tail    *terminal.Tail

	mu   sync.Mutex
	file *os.File
	size int64
}

// OpenOutput goes on with the file at path. needles returns what must be masked at the time.
func OpenOutput(path string, needles func() secret.Needles) (*Output, error) {
	o := &Output{path: path, needles: needles, limit: maxOutputFile}
	o.tail = terminal.NewTail(nil, o.mask)
	return o, o.open()
}

// KeepAtMost lowers the bound on each of the two files. It must come before the first write.
func (o *Output) KeepAtMost(bytes int64) { o.limit = bytes }

// RemoveOutput deletes what was kept at path, if anything was.
func RemoveOutput(path string) {
	_ = os.Remove(path)
	_ = os.Remove(olderFile(path))
}

func (o *Output) open() (err error) {
	o.file, err = os.OpenFile(o.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	o.size, err = o.file.Seek(0, io.SeekEnd)
	return err
}

// Close ends the output. Later writes are dropped.
func (o *Output) Close() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	file := o.file
	o.file = nil
	return file.Close()
}

func (o *Output) mask(s string) string { return o.needles().MaskString(s) }

// LastLines returns at most n of the lines of this start.
func (o *Output) LastLines(n int) []string { return o.tail.End(n) }

// keeper writes to an Output what has been masked.
type keeper struct{ *Output }

func (o keeper) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.file != nil && o.size >= o.limit && os.Rename(o.path, olderFile(o.path)) == nil {
		o.file.Close()
		_ = o.open()
	}
	if o.file != nil && o.size < o.limit {
		n, _ := o.file.Write(p)
		o.size += int64(n)
	}
	return o.tail.Write(p)
}

// Stream returns the writer for one of a command's outputs. It holds back an unfinished line until it is closed.
func (o *Output) Stream() io.WriteCloser { return &stream{output: o} }

type stream struct {
	output *Output

	mu     sync.Mutex
	masker *secret.Masker
	known  int // how many needles the masker has
}

func (s *stream) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// A secret that is refreshed adds needles.
	if needles := s.output.needles(); s.masker == nil || len(needles) != s.known {
		s.masker = needles.ByLine().Replace(s.masker, keeper{s.output})
		s.known = len(needles)
	}
	return s.masker.Write(p)
}

func (s *stream) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.masker == nil {
		return nil
	}
	return s.masker.Flush()
}

// A Reader goes through the output at Path, which may still be growing. It must be closed.
type Reader struct {
	Path string
	file *os.File
}

// Copy writes to w what it has not written before, as far as that is still kept.
func (r *Reader) Copy(w io.Writer) error {
	current, err := os.Open(r.Path)
	if errors.Is(err, fs.ErrNotExist) { // It is being replaced, or the run is starting.
		return nil
	}
	if err != nil {
		return err
	}
	if sameFile(current, r.file) {
		current.Close()
	} else if err := r.moveOn(w, current); err != nil {
		return err
	}
	_, err = io.Copy(w, r.file)
	return err
}

// moveOn writes all that came before current, and goes on with that.
func (r *Reader) moveOn(w io.Writer, current *os.File) error {
	last := r.file
	r.file = current
	if last != nil {
		defer last.Close()
		if _, err := io.Copy(w, last); err != nil {
			return err
		}
	}
	older, err := os.Open(olderFile(r.Path))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer older.Close()
	if !sameFile(older, last) && !sameFile(older, current) {
		_, err = io.Copy(w, older)
	}
	return err
}

func sameFile(a, b *os.File) bool {
	infoA, errA := a.Stat()
	infoB, errB := b.Stat()
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// Close ends the reader.
func (r *Reader) Close() { r.file.Close() }
