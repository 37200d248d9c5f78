package channel

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"sync/atomic"
	"testing"
)

// A flaky connection breaks in the middle of a write.
type flaky struct {
	net.Conn
	left int
}

func (f *flaky) Write(p []byte) (int, error) {
	if f.left -= len(p); f.left < 0 {
		_, _ = f.Conn.Write(p[:len(p)/2])
		return 0, f.Close()
	}
	return f.Conn.Write(p)
}

func TestALinkLosesNothingWhenItsCarriersBreak(t *testing.T) {
	seed := rand.NewChaCha8([32]byte{1})
	data := make([]byte, 3*linkWindow)
	_, _ = seed.Read(data)
	near, far := NewLink(), NewLink()
	defer near.Close()
	var carriers atomic.Int64
	go func() {
		for r := rand.New(seed); !near.Closed(); carriers.Add(1) {
			a, b := net.Pipe()
			go far.Carry(&flaky{b, r.IntN(1 << 20)})
			near.Carry(&flaky{a, r.IntN(1 << 20)})
		}
	}()
	go func() { _, _ = io.Copy(far, far) }()
	go func() { _, _ = near.Write(data) }()
	echo := make([]byte, len(data))
	if _, err := io.ReadFull(near, echo); err != nil || !bytes.Equal(echo, data) || carriers.Load() < 10 {
		t.Fatalf("over %d carriers, the echo differs: %v", carriers.Load(), err)
	}
}

func TestALinkClosesOnAPeerThatBreaksItsRules(t *testing.T) {
	hello := frame(helloFrame, 0, nil)
	for name, frames := range map[string][]byte{
		"resumes from nowhere": frame(helloFrame, 9, nil),
		"has read too much":    slices.Concat(hello, frame(readFrame, 1<<63, nil)),
		"a huge frame":         slices.Concat(hello, frame(dataFrame, 1<<40, nil)),
		"a flood":              slices.Concat(hello, bytes.Repeat(frame(dataFrame, maxFrame, make([]byte, maxFrame)), linkWindow/maxFrame+1)),
	} {
		ours, theirs := net.Pipe()
		go func() { _, _ = io.Copy(io.Discard, theirs) }()
		go func() { _, _ = theirs.Write(frames); theirs.Close() }()
		l := NewLink()
		if l.Carry(ours); !l.Closed() {
			t.Errorf("%s: the link stays open", name)
		}
	}
}
