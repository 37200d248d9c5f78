package proxy

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net/http"
	"sync/atomic"

	"github.com/agentspec/agentspec/runner/internal/tokens"
)

// More parts of a frame. See RFC 6455, sections 5.2 and 7.4.1.
const (
	maskBit     = 0x80 // of the second byte
	textOpcode  = 0x01
	closeOpcode = 0x08

	policyViolation = "\x03\xf0" // 1008, as the payload of a close frame
)

var errExtendedFrame = errors.New("a WebSocket frame uses an extension, so its tokens cannot be counted")

// A modelSocket is a server's end of a WebSocket, whose calls are counted. Past a budget, the server never gets the
// end of a call. The client gets an error event in the place of its answer, and the socket is closed.
type modelSocket struct {
	x      *exchange
	server io.ReadWriteCloser
	calls  *tokens.Socket
	cancel context.CancelFunc

	toServer *io.PipeWriter
	toClient *io.PipeReader
	refused  atomic.Pointer[refusal]
}

// countSocket has a WebSocket's traffic counted, if it leads to a model.
func (x *exchange) countSocket(request *http.Request, server io.ReadWriteCloser) io.ReadWriteCloser {
	if !x.callsModel(request) {
		return server
	}
	if !tokens.IsResponses(request.URL.EscapedPath()) {
		return estimated{server, x.p.Tokens}
	}
	ctx, cancel := context.WithCancel(x.p.ctx)
	fromClient, toServer := io.Pipe()
	toClient, fromServer := io.Pipe()
	s := &modelSocket{x: x, server: server, calls: x.p.Tokens.NewSocket(), cancel: cancel, toServer: toServer, toClient: toClient}
	go func() { fromClient.CloseWithError(s.passCalls(ctx, bufio.NewReader(fromClient))) }()
	go func() { fromServer.CloseWithError(s.passEvents(fromServer)) }()
	return s
}

func (s *modelSocket) Read(p []byte) (int, error)  { return s.toClient.Read(p) }
func (s *modelSocket) Write(p []byte) (int, error) { return s.toServer.Write(p) }

func (s *modelSocket) Close() error {
	s.cancel()
	s.toServer.Close()
	s.toClient.Close()
	defer s.calls.Close()
	return s.server.Close()
}

// passCalls copies the client's frames to the server.
func (s *modelSocket) passCalls(ctx context.Context, client *bufio.Reader) error {
	var err error
	for err == nil {
		err = s.passClientFrame(ctx, client)
	}
	refused, ok := errors.AsType[*refusal](err)
	if !ok || !refused.pastBudget {
		return err
	}
	s.x.refuse(refused)
	s.refused.Store(refused)
	s.server.Close()
	_, err = io.Copy(io.Discard, client) // To fail now would reset the connection before the client has read why.
	return err
}

func (s *modelSocket) passClientFrame(ctx context.Context, client *bufio.Reader) error {
	start, err := client.Peek(2)
	if err != nil {
		return err
	}
	if start[0]&reservedBits != 0 || start[1]&maskBit == 0 {
		return errExtendedFrame
	}
	f, err := readFrameHeader(client)
	if err != nil {
		return err
	}
	payload := &unmasker{saw: s.calls.Sent}
	if _, err := io.ReadFull(client, payload.key[:]); err != nil {
		return err
	}
	header := append(f.bytes(), payload.key[:]...)
	header[1] |= maskBit
	if f.opcode&controlBit != 0 {
		return copyPayload(s.server, header, client, f.length)
	}
	if err := s.x.p.Tokens.Check(); err != nil {
		return asRefusal(err)
	}
	seen := io.TeeReader(client, payload)
	if !f.final {
		return copyPayload(s.server, header, seen, f.length)
	}

	// The last byte of a message waits until the call is admitted. If the last frame is empty, its header does.
	last := header
	if f.length > 0 {
		if err := copyPayload(s.server, header, seen, f.length-1); err != nil {
			return err
		}
		last = make([]byte, 1)
		if _, err := io.ReadFull(seen, last); err != nil {
			return err
		}
	}
	if err := s.calls.Admit(ctx); err != nil {
		return asRefusal(err)
	}
	_, err = s.server.Write(last)
	return err
}

// passEvents copies the server's frames to the client, and then tells it of a refusal, if there was one.
func (s *modelSocket) passEvents(client io.Writer) error {
	defer s.calls.Close()
	server := bufio.NewReader(s.server)
	inMessage := false
	for {
		start, err := server.Peek(2)
		if refused := s.refused.Load(); err != nil && refused != nil && !inMessage {
			return writeRefusal(client, refused)
		}
		if err != nil {
			return err
		}
		if !isPlainFrame(start) {
			return errExtendedFrame
		}
		f, err := readFrameHeader(server)
		if err != nil {
			return err
		}
		var payload io.Reader = server
		if f.opcode&controlBit == 0 {
			inMessage = !f.final
			payload = io.TeeReader(server, &unmasker{saw: s.calls.Received})
		}
		if err := copyPayload(client, f.bytes(), payload, f.length); err != nil {
			return err
		}
	}
}

func writeRefusal(client io.Writer, r *refusal) error {
	body := spentBody(r)
	frames := append(frameHeader{final: true, opcode: textOpcode, length: int64(len(body))}.bytes(), body...)
	frames = append(frames, frameHeader{final: true, opcode: closeOpcode, length: int64(len(policyViolation))}.bytes()...)
	_, err := client.Write(append(frames, policyViolation...))
	return err
}

// copyPayload writes a frame's header, and then so many bytes of src.
func copyPayload(dst io.Writer, header []byte, src io.Reader, length int64) error {
	if _, err := dst.Write(header); err != nil {
		return err
	}
	return copyExactly(dst, src, length)
}

// An unmasker shows a function the payload of one frame, without the frame's mask. A server's frames have the zero key.
type unmasker struct {
	saw    func([]byte)
	key    [4]byte
	offset int
}

func (u *unmasker) Write(p []byte) (int, error) {
	plain := make([]byte, len(p))
	for i, b := range p {
		plain[i] = b ^ u.key[(u.offset+i)%len(u.key)]
	}
	u.offset = (u.offset + len(p)) % len(u.key)
	u.saw(plain)
	return len(p), nil
}
