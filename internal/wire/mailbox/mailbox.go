// Package mailbox carries a stream over a small disk that the runner and a virtual machine both poll.
// It serves a machine that has no faster device.
//
// Each side writes only its own half of the disk: a header, and a ring of data. The header says how much that
// side has sent and received. Nothing that the other side writes is trusted.
package mailbox

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"net"
	"sync"
	"time"
	"unsafe"
)

const (
	sector   = 512
	page     = 4096
	ringSize = 1 << 20
	halfSize = page + ringSize

	// Size is that of the disk, which starts out as zeros.
	Size = 2 * halfSize

	shortestPause = time.Millisecond
	longestPause  = 25 * time.Millisecond
)

// A Disk is read and written in whole sectors, from aligned memory, so it may be opened for direct I/O.
type Disk interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
}

// A Side is one end of the stream.
type Side int

// The sides.
const (
	Runner Side = iota
	Machine
)

var errCounts = errors.New("the other side of the channel's disk wrote counts that cannot be")

// A header is what one side tells the other.
type header struct {
	Sent, Received uint64
	Closed         bool
}

// A half is one side's part of the disk, with a copy of it in memory.
type half struct {
	offset int64
	header header
	first  []byte // the sector that holds the header
	ring   []byte
}

func newHalf(s Side) half {
	memory := make([]byte, halfSize+page)
	skip := int(-uintptr(unsafe.Pointer(&memory[0])) % page)
	memory = memory[skip : skip+halfSize]
	return half{offset: int64(s) * halfSize, first: memory[:sector], ring: memory[page:]}
}

// sectors returns the whole sectors that hold a part of the ring, and their place on the disk.
func (h *half) sectors(at, length int) ([]byte, int64) {
	from := at / sector * sector
	to := (at + length + sector - 1) / sector * sector
	return h.ring[from:to], h.offset + page + int64(from)
}

// A Stream is one side's end. It can be read and written at the same time.
type Stream struct {
	disk  Disk
	ended <-chan struct{}
	wake  chan struct{} // An answer is likely soon after a write.

	mu         sync.Mutex
	own, other half
}

// Open returns a side's end. The other side counts as gone once ended is closed; it may be nil.
func Open(disk Disk, s Side, ended <-chan struct{}) *Stream {
	return &Stream{disk: disk, ended: ended, wake: make(chan struct{}, 1), own: newHalf(s), other: newHalf(1 - s)}
}

func (s *Stream) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	return s.poll(s.wake, func() (int, error) { return s.receive(p) })
}

func (s *Stream) Write(p []byte) (written int, _ error) {
	for written < len(p) {
		n, err := s.poll(nil, func() (int, error) { return s.send(p[written:]) })
		written += n
		if err != nil {
			return written, err
		}
	}
	select {
	case s.wake <- struct{}{}:
	default:
	}
	return written, nil
}

// Close ends both directions. The other side still receives what was sent.
func (s *Stream) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.own.header.Closed {
		return nil
	}
	s.own.header.Closed = true
	return errors.Join(s.tell(), s.disk.Close())
}

// poll tries to move bytes until some have moved, with ever longer pauses.
func (s *Stream) poll(wake <-chan struct{}, move func() (int, error)) (int, error) {
	gone := false
	for pause := shortestPause; ; pause = min(2*pause, longestPause) {
		n, err := s.whileOpen(move)
		if n > 0 || err != nil {
			return n, err
		}
		if gone {
			return 0, io.EOF
		}
		select {
		case <-s.ended:
			gone = true // What it sent last may not have been seen yet.
		case <-wake:
			pause = shortestPause
		case <-time.After(pause):
		}
	}
}

func (s *Stream) whileOpen(move func() (int, error)) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.own.header.Closed {
		return 0, net.ErrClosed
	}
	return move()
}

func (s *Stream) receive(p []byte) (int, error) {
	waiting := func() int { return int(s.other.header.Sent - s.own.header.Received) }
	if waiting() == 0 {
		if err := s.listen(); err != nil {
			return 0, err
		}
	}
	at := int(s.own.header.Received % ringSize)
	n := min(len(p), waiting(), ringSize-at)
	if n == 0 && s.other.header.Closed {
		return 0, io.EOF
	} else if n == 0 {
		return 0, nil
	}
	if _, err := s.disk.ReadAt(s.other.sectors(at, n)); err != nil {
		return 0, err
	}
	copy(p, s.other.ring[at:at+n])
	s.own.header.Received += uint64(n)
	return n, s.tell()
}

func (s *Stream) send(p []byte) (int, error) {
	free := func() int { return ringSize - int(s.own.header.Sent-s.other.header.Received) }
	if free() < len(p) {
		if err := s.listen(); err != nil {
			return 0, err
		}
	}
	if s.other.header.Closed {
		return 0, io.ErrClosedPipe
	}
	at := int(s.own.header.Sent % ringSize)
	n := min(len(p), free(), ringSize-at)
	if n == 0 {
		return 0, nil
	}
	copy(s.own.ring[at:], p[:n])
	if _, err := s.disk.WriteAt(s.own.sectors(at, n)); err != nil {
		return 0, err
	}
	s.own.header.Sent += uint64(n)
	return n, s.tell()
}

const checksumSize = 4

// tell writes this side's header, behind a checksum.
func (s *Stream) tell() error {
	body := s.own.first[checksumSize:]
	if _, err := binary.Encode(body, binary.LittleEndian, s.own.header); err != nil {
		return err
	}
	binary.LittleEndian.PutUint32(s.own.first, crc32.ChecksumIEEE(body))
	_, err := s.disk.WriteAt(s.own.first, s.own.offset)
	return err
}

// listen reads the other side's header. One that is being written, or has not been yet, fails its checksum and is no news.
func (s *Stream) listen() error {
	if _, err := s.disk.ReadAt(s.other.first, s.other.offset); err != nil {
		return err
	}
	body := s.other.first[checksumSize:]
	if binary.LittleEndian.Uint32(s.other.first) != crc32.ChecksumIEEE(body) {
		return nil
	}
	var now header
	if _, err := binary.Decode(body, binary.LittleEndian, &now); err != nil {
		return err
	}
	// A count that is too small wraps around, and so is too large.
	if now.Sent-s.own.header.Received > ringSize || s.own.header.Sent-now.Received > ringSize {
		return errCounts
	}
	s.other.header = now
	return nil
}
