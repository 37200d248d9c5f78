package channel

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"sync"
	"time"
)

const (
	linkWindow = 4 << 20 // This bounds the bytes that the peer has not yet read.
	maxFrame   = 64 << 10
	heartbeat  = 5 * time.Second
	deadAfter  = 6 * heartbeat
)

// A frame starts with its kind and a number.
const (
	helloFrame = 'h' // The number says how much has arrived, so that the rest is sent again.
	dataFrame  = 'd' // The number is the length of the data that follows.
	readFrame  = 'r' // The number says how much has been read.
	closeFrame = 'c'

	frameHeader = 9
)

// A Link is a byte stream that outlasts the connections that carry it. It keeps
// what it has sent until the peer has read it. The peer may be hostile.
type Link struct {
	mu        sync.Mutex
	changed   sync.Cond
	carrier   io.Closer
	lastHeard time.Time
	closed    bool

	out          []byte // The peer is not known to have read these bytes, which start at offset outStart.
	outStart     uint64
	in           bytes.Buffer
	read         uint64 // This side has read so many bytes.
	acknowledged uint64 // The peer has been told that so many were read.
}

// NewLink returns a Link that nothing carries yet.
func NewLink() *Link {
	l := &Link{lastHeard: time.Now()}
	l.changed.L = &l.mu
	return l
}

func (l *Link) update(change func()) {
	l.mu.Lock()
	change()
	l.mu.Unlock()
	l.changed.Broadcast()
}

// Silence returns the time since the peer was last heard.
func (l *Link) Silence() (d time.Duration) {
	l.update(func() { d = time.Since(l.lastHeard) })
	return d
}

// Closed reports whether either side has closed the Link.
func (l *Link) Closed() (closed bool) {
	l.update(func() { closed = l.closed })
	return closed
}

// Close ends the stream. The peer is told if there is a carrier.
func (l *Link) Close() error {
	l.update(func() { l.closed = true })
	return nil
}

func (l *Link) Read(p []byte) (int, error) {
	l.mu.Lock()
	defer l.changed.Broadcast()
	defer l.mu.Unlock()
	for l.in.Len() == 0 && !l.closed {
		l.changed.Wait()
	}
	n, err := l.in.Read(p)
	l.read += uint64(n)
	return n, err
}

func (l *Link) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for rest := p; len(rest) > 0; {
		for len(l.out) == linkWindow && !l.closed {
			l.changed.Wait()
		}
		if l.closed {
			return len(p) - len(rest), io.ErrClosedPipe
		}
		n := min(len(rest), linkWindow-len(l.out))
		l.out = append(l.out, rest[:n]...)
		rest = rest[n:]
		l.changed.Broadcast()
	}
	return len(p), nil
}

func frame(kind byte, number uint64, data []byte) []byte {
	return append(binary.BigEndian.AppendUint64([]byte{kind}, number), data...)
}

// Carry uses conn, in the place of any other, until it fails or falls silent. It closes
// conn, and reports whether the peer was reached through it.
func (l *Link) Carry(conn io.ReadWriteCloser) (reached bool) {
	var arrived uint64
	l.update(func() {
		if l.carrier != nil {
			l.carrier.Close()
		}
		l.carrier = conn
		arrived = l.read + uint64(l.in.Len())
	})
	defer l.update(func() {
		conn.Close()
		if l.carrier == conn {
			l.carrier = nil
		}
	})
	silent := time.AfterFunc(deadAfter, func() { conn.Close() })
	defer silent.Stop()
	resume := make(chan uint64, 1)
	defer close(resume)
	go l.send(conn, arrived, resume)
	in := bufio.NewReaderSize(conn, maxFrame)
	data := make([]byte, maxFrame)
	for {
		var head [frameHeader]byte
		if _, err := io.ReadFull(in, head[:]); err != nil {
			return reached
		}
		kind := head[0]
		number := binary.BigEndian.Uint64(head[1:])
		if kind == dataFrame && number <= maxFrame {
			if _, err := io.ReadFull(in, data[:number]); err != nil {
				return reached
			}
		}
		// The first frame must be a hello, and no later frame may be.
		isHello := kind == helloFrame
		if isHello == reached {
			return reached
		}
		if more := l.receive(conn, kind, number, data); !more {
			return reached
		}
		silent.Reset(deadAfter)
		if isHello {
			resume <- number
		}
		reached = true
	}
}

// receive reports whether to go on. A frame that breaks the rules closes the Link.
func (l *Link) receive(conn io.Closer, kind byte, number uint64, data []byte) (more bool) {
	l.update(func() {
		known := number >= l.outStart && number-l.outStart <= uint64(len(l.out))
		switch {
		case l.carrier != conn:
			return
		case kind == dataFrame && number <= maxFrame && l.in.Len()+int(number) <= linkWindow:
			l.in.Write(data[:number])
		case kind == readFrame && known:
			l.out = l.out[number-l.outStart:]
			l.outStart = number
		case kind == helloFrame && known:
		default:
			l.closed = true
			return
		}
		l.lastHeard = time.Now()
		more = true
	})
	return more
}

func (l *Link) send(conn io.WriteCloser, arrived uint64, resume <-chan uint64) {
	defer conn.Close()
	_, err := conn.Write(frame(helloFrame, arrived, nil))
	next, ok := <-resume
	due := true
	beat := time.AfterFunc(heartbeat, func() { l.update(func() { due = true }) })
	defer beat.Stop()
	for last := false; ok && err == nil && !last; {
		var f []byte
		l.mu.Lock()
		for f == nil {
			next = max(next, l.outStart)
			switch unsent := l.out[next-l.outStart:]; {
			case l.carrier != conn:
				f = []byte{}
				last = true
			case due || l.read-l.acknowledged >= linkWindow/4:
				f = frame(readFrame, l.read, nil)
				l.acknowledged = l.read
				due = false
				beat.Reset(heartbeat)
			case len(unsent) > 0:
				n := min(len(unsent), maxFrame)
				f = frame(dataFrame, uint64(n), unsent[:n])
				next += uint64(n)
			case l.closed:
				f = frame(closeFrame, 0, nil)
				last = true
			default:
				l.changed.Wait()
			}
		}
		l.mu.Unlock()
		_, err = conn.Write(f)
	}
}
