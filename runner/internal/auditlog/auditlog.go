// Package auditlog writes and reads a run's log: one line of JSON for each decision, in a file that the sandbox cannot touch.
package auditlog

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync"
	"sync/atomic"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/runner/audit"
)

const (
	version  = 1
	maxBytes = 256 << 20
	maxField = 1024
	maxLine  = 64 << 10 // An entry has nine fields of text, and JSON may spell each of their bytes with six.
)

// A Log is the writer of one run's entries.
type Log struct {
	path string
	mask func(string) string

	// Observe, if it is set before the first entry, gets each entry as it is logged. It must not block.
	Observe func(audit.Entry)

	lastID atomic.Int64

	mu      sync.Mutex
	file    *os.File // The file is opened when the first entry is written.
	size    int64
	firstID int64
	failed  error
}

// New returns a log that passes every text from the sandbox through mask.
func New(path string, mask func(string) string) *Log { return &Log{path: path, mask: mask} }

// NextID returns an ID for a new request or connection.
func (l *Log) NextID() int64 { return l.lastID.Add(1) }

// Err returns why no more can be logged, if that is so. What cannot be logged must not be allowed.
func (l *Log) Err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.size > maxBytes {
		return errors.New("the run's log has reached its limit of 256 MiB")
	}
	return l.failed
}

// Write appends an entry.
func (l *Log) Write(e audit.Entry) {
	for _, s := range []*string{&e.Host, &e.Method, &e.Path, &e.Reason, &e.Fix, &e.Command, &e.Grant, &e.Container, &e.Image, &e.SentOn} {
		*s = text.Clip(l.mask(*s), maxField)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.file == nil && l.failed == nil {
		l.failed = l.open()
	}
	if l.failed != nil || l.size > maxBytes && e.Verdict == audit.Deny {
		return
	}
	e.Version = version
	e.ID += l.firstID
	if l.Observe != nil {
		l.Observe(e)
	}
	line, err := json.Marshal(e)
	if err == nil {
		_, err = l.file.Write(append(line, '\n'))
	}
	l.size += int64(len(line)) + 1
	l.failed = err
}

// open continues the log that prepare, or an earlier start of the run, has written. A line that
// a crash or a full disk has cut short is dropped, or it would spoil the next.
func (l *Log) open() (err error) {
	l.file, err = os.OpenFile(l.path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	size, err := l.file.Seek(0, io.SeekEnd)
	if err != nil || size == 0 {
		return err
	}
	tail := make([]byte, min(size, maxLine))
	from := size - int64(len(tail))
	if _, err := l.file.ReadAt(tail, from); err != nil {
		return err
	}
	l.size = from + int64(bytes.LastIndexByte(tail, '\n')+1)
	l.firstID = l.size
	return l.file.Truncate(l.size)
}

// Close ends the log.
func (l *Log) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.file.Close()
	l.failed = fs.ErrClosed
}

// A Reader goes through the log at Path, which may still be growing.
type Reader struct {
	Path   string
	offset int64
}

// Read passes to use each entry that it has not passed before. A last line that has no end is left for the next call.
func (r *Reader) Read(use func(audit.Entry) error) error {
	f, err := os.Open(r.Path)
	if errors.Is(err, fs.ErrNotExist) { // Nothing has been logged yet.
		return nil
	}
	if err != nil {
		return err
	}
	defer f.Close()
	if _, err := f.Seek(r.offset, io.SeekStart); err != nil {
		return err
	}
	lines := bufio.NewReader(f)
	for {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		r.offset += int64(len(line))
		var e audit.Entry
		if err := json.Unmarshal(line, &e); err != nil && e.Version <= version {
			return fmt.Errorf("%s is damaged: %w", r.Path, err)
		}
		if err := fsutil.CheckVersion(r.Path, e.Version, version); err != nil {
			return err
		}
		if err := use(e); err != nil {
			return err
		}
	}
}
