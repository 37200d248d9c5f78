package tokens

import (
	"compress/gzip"
	"compress/zlib"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/klauspost/compress/zstd"
)

// These bound a meter's memory for compressed bodies.
const (
	maxDecoders = 16
	maxWindow   = 8 << 20 // the most that RFC 9659 allows zstd in HTTP
)

var errUndecoded = errors.New("the body cannot be decoded")

// encodingOf returns the Content-Encoding of a body, or "" if it has none.
func encodingOf(h http.Header) string {
	encoding := strings.ToLower(strings.Join(h.Values("Content-Encoding"), ","))
	if encoding == "identity" {
		return ""
	}
	return encoding
}

// An inlet is a writer with a Close of its own.
type inlet struct {
	io.Writer
	close func() error
}

func (i inlet) Close() error { return i.close() }

// decode returns a writer that passes a body to dst as it is once decoded, up to limit bytes if it is compressed.
// Its Close waits for that, and fails if the body could not be decoded. A body that is merely cut short is no failure.
func (m *Meter) decode(encoding string, dst io.Writer, limit int64) io.WriteCloser {
	if encoding == "" {
		return inlet{dst, func() error { return nil }}
	}
	select {
	case m.decoders <- struct{}{}:
	default:
		return inlet{io.Discard, func() error { return errUndecoded }}
	}
	r, w := io.Pipe()
	done := make(chan error, 1)
	go func() {
		err := decodeAll(encoding, dst, r, limit)
		r.Close()
		<-m.decoders
		done <- err
	}()
	return inlet{w, func() error {
		w.Close()
		if err := <-done; !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
			return err
		}
		return nil
	}}
}

func decodeAll(encoding string, dst io.Writer, src io.Reader, limit int64) error {
	decoder, err := newDecoder(encoding, src)
	if err != nil {
		return err
	}
	defer decoder.Close()
	_, err = io.CopyN(dst, decoder, limit)
	return err
}

func newDecoder(encoding string, src io.Reader) (io.ReadCloser, error) {
	switch encoding {
	case "gzip", "x-gzip":
		return gzip.NewReader(src)
	case "deflate":
		return zlib.NewReader(src)
	case "zstd":
		decoder, err := zstd.NewReader(src, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	}
	return nil, errUndecoded
}
