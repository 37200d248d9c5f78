package docker

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"compress/gzip"
	"io"
)

// This file keeps archives within their limit. Only a sandbox's guest reads their entries.

var errArchiveSize = tooLarge("an archive can have at most %d GiB; copy less at a time", maxArchive>>30)

// decompress returns the tar stream of a body. Neither may have more than limit bytes.
func decompress(body io.Reader, limit int64) (io.Reader, error) {
	buffered := bufio.NewReader(&cappedReader{body, limit})
	magic, _ := buffered.Peek(10) // The next read gets the error again.
	switch {
	case bytes.HasPrefix(magic, []byte("\x1f\x8b")):
		plain, err := gzip.NewReader(buffered)
		if err != nil {
			return nil, invalid("the archive is damaged: %w", err)
		}
		return &cappedReader{plain, limit}, nil
	case bytes.HasPrefix(magic, []byte("BZh")) && bytes.HasSuffix(magic, []byte("1AY&SY")):
		return &cappedReader{bzip2.NewReader(buffered), limit}, nil
	case bytes.HasPrefix(magic, []byte("\xfd7zXZ\x00")), bytes.HasPrefix(magic, []byte("\x28\xb5\x2f\xfd")):
		// The sender of these chooses how much memory it takes to read them.
		return nil, invalid("an archive cannot be compressed with xz or zstd here; send it plain, or use gzip")
	}
	return buffered, nil
}

// A cappedReader fails at its limit, where an [io.LimitedReader] would pass off a part as the whole.
type cappedReader struct {
	r    io.Reader
	left int64
}

func (c *cappedReader) Read(p []byte) (int, error) {
	n, err := c.r.Read(p)
	c.left -= int64(n)
	if c.left < 0 {
		return 0, errArchiveSize
	}
	return n, err
}

func capWriter(w io.Writer, limit int64) io.Writer {
	return writerFunc(func(data []byte) error {
		limit -= int64(len(data))
		if limit < 0 {
			return errArchiveSize
		}
		_, err := w.Write(data)
		return err
	})
}
