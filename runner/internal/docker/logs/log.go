// Package logs keeps the latest output of a container in a file of bounded size, for any number of readers.
//
// A reader holds only a position and one buffer, so a slow reader costs no memory.
package logs

import (
	"encoding/binary"
	"io"
	"os"
	"slices"
	"sync"
	"time"
)

// A Stream is an output, by its number in Docker's frames.
type Stream byte

// The streams of a container.
const (
	Stdout Stream = 1
	Stderr Stream = 2
)

const (
	headerSize = 1 + 8 + 2 // A record starts with its stream, its time and its length.
	maxData    = 16 << 10
	parts      = 8 // The log forgets an eighth of its capacity at a time.
)

// A Log is a ring of records in a file. A position counts bytes from the first record ever written.
type Log struct {
	dir      string
	capacity int64

	writing sync.Mutex // It keeps writers apart while one waits for readers.

	mu      sync.Mutex
	file    *os.File // It is nil until the first write.
	starts  []int64  // These are the positions of the parts that are kept, oldest first.
	end     int64
	readers map[*Reader]struct{}
	changed chan struct{} // It is closed and replaced when the end or an attached reader moves.
	hurried bool
	closed  bool
}

// New returns an empty log, which takes at most capacity bytes in dir. The capacity must be at least 256 KiB.
func New(dir string, capacity int64) *Log {
	return &Log{dir: dir, capacity: capacity, starts: []int64{0}, readers: map[*Reader]struct{}{}, changed: make(chan struct{})}
}

// Writer returns the writer of a stream. It never fails, since a full disk should not end a container.
// It waits while an attached reader is a whole log behind.
func (l *Log) Writer(stream Stream) io.Writer { return writer{l, stream} }

type writer struct {
	log    *Log
	stream Stream
}

func (w writer) Write(p []byte) (int, error) {
	w.log.writing.Lock()
	defer w.log.writing.Unlock()
	for data := range slices.Chunk(p, maxData) {
		record := append(make([]byte, 0, headerSize+len(data)), byte(w.stream))
		record = binary.BigEndian.AppendUint64(record, uint64(time.Now().UnixNano()))
		record = binary.BigEndian.AppendUint16(record, uint16(len(data)))
		w.log.add(append(record, data...))
	}
	return len(p), nil
}

func (l *Log) add(record []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	size := int64(len(record))
	for l.end+size-l.starts[0] > l.capacity {
		l.awaitAttached(l.starts[1])
		l.starts = l.starts[1:]
	}
	if l.closed || l.open() != nil {
		return
	}
	if err := l.around(l.file.WriteAt, record, l.end); err != nil {
		return
	}
	l.end += size
	if l.end-l.starts[len(l.starts)-1] >= l.capacity/parts {
		l.starts = append(l.starts, l.end)
	}
	l.wake()
}

// open makes the file, and unlinks it so that a killed runner leaves nothing.
func (l *Log) open() error {
	if l.file != nil {
		return nil
	}
	file, err := os.CreateTemp(l.dir, "log-")
	if err != nil {
		return err
	}
	l.file = file
	return os.Remove(file.Name())
}

// around reads or writes at a position, in two steps if p passes the end of the file.
func (l *Log) around(transfer func([]byte, int64) (int, error), p []byte, position int64) error {
	offset := position % l.capacity
	first := min(int64(len(p)), l.capacity-offset)
	if _, err := transfer(p[:first], offset); err != nil {
		return err
	}
	_, err := transfer(p[first:], 0)
	return err
}

// awaitAttached waits for the attached readers to reach a position, as a pipe would. It releases mu meanwhile.
func (l *Log) awaitAttached(position int64) {
	for !l.hurried && l.attachedBefore(position) {
		changed := l.changed
		l.mu.Unlock()
		<-changed
		l.mu.Lock()
	}
}

// attachedBefore leaves out the readers of an earlier run, and those that have missed output already.
func (l *Log) attachedBefore(position int64) bool {
	for r := range l.readers {
		if r.attached && r.stop == endless && l.starts[0] <= r.at && r.at < position {
			return true
		}
	}
	return false
}

// Hurry keeps writers from waiting for readers until the next [Log.End], so that no client can hold up a kill.
func (l *Log) Hurry() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.hurried = true
	l.wake()
}

func (l *Log) wake() {
	close(l.changed)
	l.changed = make(chan struct{})
}

// End marks an exit of the container. The present readers stop there.
func (l *Log) End() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.hurried = false
	l.stopReaders()
}

func (l *Log) stopReaders() {
	for r := range l.readers {
		r.stop = min(r.stop, l.end)
	}
	l.wake()
}

// Close ends the log. The present readers can still read what was written.
func (l *Log) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	l.stopReaders()
	l.release()
}

// release closes the file if nothing can need it again.
func (l *Log) release() {
	if l.closed && len(l.readers) == 0 && l.file != nil {
		l.file.Close()
		l.file = nil
	}
}
