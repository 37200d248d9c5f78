package proxy

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"math"

	"github.com/agentspec/agentspec/internal/secret"
)

// The parts of a frame's first two bytes. See RFC 6455, section 5.2.
const (
	finalBit     = 0x80
	reservedBits = 0x70
	opcodeBits   = 0x0f
	controlBit   = 0x08 // of the opcode
	continuation = 0x00 // an opcode

	maxShortLength = 125 // the second byte is the length itself
	twoByteLength  = 126
	fullLength     = 127
)

// A maskedSocket is a server's end of a WebSocket, whose messages are read with their secrets masked.
type maskedSocket struct {
	io.ReadWriteCloser
	masked *io.PipeReader
}

func newMaskedSocket(server io.ReadWriteCloser, needles secret.Needles) maskedSocket {
	r, w := io.Pipe()
	go func() { w.CloseWithError(maskFrames(w, bufio.NewReader(server), needles)) }()
	return maskedSocket{server, r}
}

func (s maskedSocket) Read(p []byte) (int, error) { return s.masked.Read(p) }

func (s maskedSocket) Close() error {
	s.masked.Close()
	return s.ReadWriteCloser.Close()
}

// maskFrames copies a server's frames, and masks each message as one text, however it is cut into frames and reads.
// A message is passed on in full when its last frame has come. Its fragments may be cut anew, as section 5.4 allows.
func maskFrames(dst io.Writer, src *bufio.Reader, needles secret.Needles) error {
	message := &frameWriter{dst: dst}
	messageMasker := needles.NewMasker(message)
	// A control frame may come between a message's fragments, and does not wait for them.
	control := &frameWriter{dst: dst}
	controlMasker := needles.NewMasker(control)
	for {
		start, err := src.Peek(2)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if !isPlainFrame(start) { // some tunnels borrow only the handshake
			return maskPaced(needles.NewMasker(dst), src)
		}
		f, err := readFrameHeader(src)
		if err != nil {
			return err
		}
		if f.opcode&controlBit != 0 {
			err = control.copyFrame(f, src, controlMasker)
		} else {
			err = message.copyFrame(f, src, messageMasker)
		}
		if err != nil {
			return err
		}
	}
}

// isPlainFrame reports whether two bytes can start a frame from a server that has agreed to no extension.
func isPlainFrame(start []byte) bool { return start[0]&reservedBits == 0 && start[1] <= fullLength }

type frameHeader struct {
	final  bool
	opcode byte
	length int64
}

func readFrameHeader(src io.Reader) (frameHeader, error) {
	var start [2]byte
	if _, err := io.ReadFull(src, start[:]); err != nil {
		return frameHeader{}, err
	}
	var length [8]byte
	var err error
	short := start[1] &^ maskBit
	switch short {
	case twoByteLength:
		_, err = io.ReadFull(src, length[6:])
	case fullLength:
		_, err = io.ReadFull(src, length[:])
	default:
		length[7] = short
	}
	if err != nil {
		return frameHeader{}, err
	}
	size := binary.BigEndian.Uint64(length[:])
	if size > math.MaxInt64/2 {
		return frameHeader{}, errors.New("a WebSocket frame is too long")
	}
	return frameHeader{final: start[0]&finalBit != 0, opcode: start[0] & opcodeBits, length: int64(size)}, nil
}

func (f frameHeader) bytes() []byte {
	first := f.opcode
	if f.final {
		first |= finalBit
	}
	switch {
	case f.length <= maxShortLength:
		return []byte{first, byte(f.length)}
	case f.length <= math.MaxUint16:
		return binary.BigEndian.AppendUint16([]byte{first, twoByteLength}, uint16(f.length))
	}
	return binary.BigEndian.AppendUint64([]byte{first, fullLength}, uint64(f.length))
}

// A frameWriter puts what a masker passes on into frames.
type frameWriter struct {
	dst     io.Writer
	opcode  byte   // of the next frame: the message's own until a frame has carried that
	inFinal bool   // the length of the rest of the message is known
	header  []byte // of the final frame, until it is sent with the first bytes of that
}

// copyFrame reads a frame's payload from src. masker must write to w.
func (w *frameWriter) copyFrame(f frameHeader, src io.Reader, masker *secret.Masker) error {
	if f.opcode != continuation {
		w.opcode = f.opcode
	}
	w.inFinal = f.final
	if !f.final {
		return copyExactly(masker, src, f.length)
	}
	length := int64(masker.Held()) + f.length
	w.header = w.nextHeader(length)
	if length == 0 {
		_, err := w.Write(nil)
		return err
	}
	if err := copyExactly(masker, src, f.length); err != nil {
		return err
	}
	return masker.Flush()
}

func (w *frameWriter) nextHeader(length int64) []byte {
	header := frameHeader{final: w.inFinal, opcode: w.opcode, length: length}
	w.opcode = continuation
	return header.bytes()
}

func (w *frameWriter) Write(p []byte) (int, error) {
	header := w.header
	w.header = nil
	if !w.inFinal {
		header = w.nextHeader(int64(len(p)))
	}
	_, err := w.dst.Write(append(header, p...))
	return len(p), err
}
