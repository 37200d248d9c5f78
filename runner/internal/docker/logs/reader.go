package logs

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"time"
)

// ErrBehind is the error of an attached reader that has missed output.
var ErrBehind = errors.New("the container was killed or restarted before this client had read its output, and some of that is lost")

// endless is the stop of a reader whose span has not ended yet.
const endless = math.MaxInt64

// A Record is a piece of output. Its data is valid until the next is read.
type Record struct {
	Stream Stream
	Time   time.Time
	Data   []byte
}

// A Reader reads a log's records in order. Close it.
type Reader struct {
	log      *Log
	attached bool
	at, stop int64 // The log's lock guards these.
	past     int64 // This was the log's end when the reader was made.

	buffer []byte
	unread []byte // These are whole records in buffer.
}

// A Span says which output a reader gets.
type Span struct {
	Past   bool // Past asks for what is kept of earlier output.
	Future bool // Future asks for further output, until the container's next exit.
	// Attached makes writers wait for the reader, and makes it an error to miss output.
	// Any other reader skips what the log has forgotten.
	Attached bool
}

// Read returns a reader of a span.
func (l *Log) Read(span Span) *Reader {
	l.mu.Lock()
	defer l.mu.Unlock()
	r := &Reader{log: l, attached: span.Attached, at: l.end, stop: l.end, past: l.end}
	if span.Past && !l.closed {
		r.at = l.starts[0]
	}
	if span.Future && !l.closed {
		r.stop = endless
	}
	l.readers[r] = struct{}{}
	return r
}

// Close releases the reader.
func (r *Reader) Close() {
	r.log.mu.Lock()
	defer r.log.mu.Unlock()
	delete(r.log.readers, r)
	r.log.wake()
	r.log.release()
}

// Each passes each record to use, until the span or ctx ends. It calls flush before it might have to wait.
func (r *Reader) Each(ctx context.Context, use func(Record) error, flush func() error) error {
	for {
		for len(r.unread) > 0 {
			size := recordSize(r.unread)
			written := time.Unix(0, int64(binary.BigEndian.Uint64(r.unread[1:])))
			if err := use(Record{Stream(r.unread[0]), written, r.unread[headerSize:size]}); err != nil {
				return err
			}
			r.unread = r.unread[size:]
		}
		if err := flush(); err != nil {
			return err
		}
		changed, err := r.fill()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if len(r.unread) == 0 {
			select {
			case <-changed:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
}

func recordSize(record []byte) int { return headerSize + int(binary.BigEndian.Uint16(record[9:])) }

// fill reads the next records. If there are none yet, it returns a channel to wait on.
func (r *Reader) fill() (<-chan struct{}, error) {
	l := r.log
	l.mu.Lock()
	defer l.mu.Unlock()
	if r.attached && r.at < min(l.starts[0], r.stop) {
		return nil, ErrBehind
	}
	r.at = max(r.at, l.starts[0])
	if r.at >= r.stop {
		return nil, io.EOF
	}
	if r.at == l.end {
		return l.changed, nil
	}
	if r.buffer == nil {
		r.buffer = make([]byte, 2*maxData)
	}
	got := r.buffer[:min(int64(len(r.buffer)), l.end-r.at, r.stop-r.at)]
	if err := l.around(l.file.ReadAt, got, r.at); err != nil {
		return nil, err
	}
	whole := 0
	for len(got)-whole >= headerSize && len(got)-whole >= recordSize(got[whole:]) {
		whole += recordSize(got[whole:])
	}
	if whole == 0 {
		return nil, errors.New("the container's log is damaged")
	}
	r.unread = got[:whole]
	r.at += int64(whole)
	if r.attached {
		l.wake()
	}
	return nil, nil
}

// A Query selects lines.
type Query struct {
	Stdout, Stderr bool
	Since, Until   time.Time // A zero time sets no bound.
	Tail           int       // Tail is how many of the past lines to keep. If it is negative, all are kept.
	Timestamps     bool
}

// Wants reports whether a query asks for a stream.
func (q Query) Wants(stream Stream) bool {
	return stream == Stdout && q.Stdout || stream == Stderr && q.Stderr
}

// timestamp is RFC 3339 with all nine digits of the nanoseconds, as Docker writes it.
const timestamp = "2006-01-02T15:04:05.000000000Z07:00"

// Lines is like Each, but passes on the selected lines one by one. A line that was written in pieces comes in pieces.
func (r *Reader) Lines(ctx context.Context, query Query, use func(Record) error, flush func() error) error {
	skip := 0
	if query.Tail >= 0 {
		count, err := r.countPast(ctx, query)
		if err != nil {
			return err
		}
		skip = count - query.Tail
	}
	var skipping [Stderr + 1]bool
	return r.Each(ctx, splitting(query, func(piece Record, first bool) error {
		if first {
			skipping[piece.Stream] = skip > 0
			skip--
		}
		if skipping[piece.Stream] {
			return nil
		}
		if first && query.Timestamps {
			piece.Data = append([]byte(piece.Time.UTC().Format(timestamp)+" "), piece.Data...)
		}
		return use(piece)
	}), flush)
}

func (r *Reader) countPast(ctx context.Context, query Query) (count int, err error) {
	// The open reader keeps the file open for its copy.
	past := &Reader{log: r.log, at: r.at, stop: r.past}
	err = past.Each(ctx, splitting(query, func(_ Record, first bool) error {
		if first {
			count++
		}
		return nil
	}), func() error { return nil })
	return count, err
}

// splitting cuts the selected records at newlines, and tells use whether a piece is the first of its line.
func splitting(query Query, use func(piece Record, first bool) error) func(Record) error {
	var inLine [Stderr + 1]bool
	return func(record Record) error {
		late := !query.Until.IsZero() && record.Time.After(query.Until)
		if !query.Wants(record.Stream) || record.Time.Before(query.Since) || late {
			return nil
		}
		for line := range bytes.Lines(record.Data) {
			if err := use(Record{record.Stream, record.Time, line}, !inLine[record.Stream]); err != nil {
				return err
			}
			inLine[record.Stream] = line[len(line)-1] != '\n'
		}
		return nil
	}
}
