package proxy

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"mime"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/agentspec/agentspec/internal/secret"
	"github.com/agentspec/agentspec/internal/wire/channel"
)

// holdPatience is how long a stream with no known form may keep the masker waiting for the end of a line.
const holdPatience = 500 * time.Millisecond

// lineTypes are the media types in which every message ends with a line break.
var lineTypes = []string{"text/event-stream", "application/x-ndjson", "application/jsonl", "application/json-seq"}

// maskBody copies a reply's body with its secrets masked. When each part is passed on follows from the reply's
// form and from when the parts arrive, and never from a secret. If the body is cut off, what was held back is dropped.
func maskBody(dst io.Writer, src io.Reader, reply *http.Response, needles secret.Needles) error {
	mediaType, _, _ := mime.ParseMediaType(reply.Header.Get("Content-Type"))
	masker := needles.NewMasker(dst)
	switch {
	case reply.ContentLength >= 0 || slices.Contains(lineTypes, mediaType):
		return maskAll(masker, src)
	case mediaType == "application/grpc" || strings.HasPrefix(mediaType, "application/grpc+"):
		return maskGRPC(masker, bufio.NewReader(src))
	}
	return maskPaced(masker, src)
}

// maskAll is for a body whose reader has no use for an unfinished line before the end.
func maskAll(masker *secret.Masker, src io.Reader) error {
	if _, err := channel.Copy(masker, src); err != nil {
		return err
	}
	return masker.Flush()
}

// copyExactly passes the next size bytes of src to dst.
func copyExactly(dst io.Writer, src io.Reader, size int64) error {
	copied, err := channel.Copy(dst, io.LimitReader(src, size))
	if err == nil && copied < size {
		return io.ErrUnexpectedEOF
	}
	return err
}

// maskGRPC passes each message on as soon as it is whole. A message starts with a flag and its length.
func maskGRPC(masker *secret.Masker, src *bufio.Reader) error {
	const prefixSize = 5
	for {
		prefix, err := src.Peek(prefixSize)
		if errors.Is(err, io.EOF) {
			return maskAll(masker, src)
		}
		if err != nil {
			return err
		}
		size := prefixSize + int64(binary.BigEndian.Uint32(prefix[1:]))
		if err := copyExactly(masker, src, size); err != nil {
			return err
		}
		if err := masker.Flush(); err != nil {
			return err
		}
	}
}

// maskPaced is for a stream of any other form, whose reader may be waiting for an unfinished line.
func maskPaced(masker *secret.Masker, src io.Reader) error {
	_, err := channel.Copy(masker, &pacedSource{src: src, masker: masker})
	if err != nil {
		return err
	}
	return masker.Flush()
}

// A pacedSource has a masker pass on what it holds when the server is slow: everything after a silence of
// holdPatience, and the finished words of a line that has been trickling in for that long.
//
// It counts only the time spent waiting for the server. So a client cannot force a cut by reading slowly.
type pacedSource struct {
	src    io.Reader
	masker *secret.Masker

	expected int           // what the masker would hold if it had passed nothing on since the last read
	waited   time.Duration // since the masker last passed something on
}

func (s *pacedSource) Read(p []byte) (int, error) {
	if s.masker.Held() < s.expected {
		s.waited = 0
	}
	if s.waited >= holdPatience {
		s.waited = 0
		if err := s.masker.FlushWords(); err != nil {
			return 0, err
		}
	}

	var flushed sync.WaitGroup
	var flushErr error
	flushed.Add(1)
	silence := time.AfterFunc(holdPatience, func() {
		defer flushed.Done()
		flushErr = s.masker.Flush()
	})
	start := time.Now()
	n, err := s.src.Read(p)
	if silence.Stop() {
		s.waited += time.Since(start)
	} else {
		flushed.Wait()
		s.waited = 0
	}
	if flushErr != nil {
		return 0, flushErr
	}
	s.expected = s.masker.Held() + n
	return n, err
}
