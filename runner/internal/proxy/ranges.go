package proxy

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
)

// A secret that lies across the edge of a range could not be masked, so a client could fetch it in pieces.
// A host with a secret is therefore asked for a wider range, and its reply is masked before it is trimmed.

// rangeHeaders are those that ask for a range of bytes. Azure's storage has one of its own.
var rangeHeaders = []string{"Range", "X-Ms-Range"}

// toEnd is the last position of a range that names none. It is past the end of any content.
const toEnd = 1 << 62

// A byteRange is the positions from first to last, or else the last suffix bytes. See RFC 9110, section 14.1.2.
type byteRange struct {
	first, last, suffix int64
	margin              int64 // how many more bytes the server is asked for, on each side
}

var (
	singleRange  = regexp.MustCompile(`^bytes=(\d{0,18})-(\d{0,18})$`)
	contentRange = regexp.MustCompile(`^bytes (\d{1,18})-(\d{1,18})/(\d{1,18}|\*)$`)
)

// number reads digits that one of the patterns above has matched. No digits give 0.
func number(digits string) int64 {
	n, _ := strconv.ParseInt(digits, 10, 64)
	return n
}

// parseRange returns nil for anything but one range that can be satisfied.
func parseRange(text string) *byteRange {
	m := singleRange.FindStringSubmatch(text)
	switch {
	case m == nil:
		return nil
	case m[1] == "" && number(m[2]) > 0:
		return &byteRange{suffix: number(m[2]), last: toEnd}
	case m[1] != "" && m[2] == "":
		return &byteRange{first: number(m[1]), last: toEnd}
	case m[1] != "" && number(m[1]) <= number(m[2]):
		return &byteRange{first: number(m[1]), last: number(m[2])}
	}
	return nil
}

// widened returns the header that asks for the range with its margins.
func (r byteRange) widened() string {
	switch {
	case r.suffix > 0:
		return fmt.Sprintf("bytes=-%d", r.suffix+r.margin)
	case r.last == toEnd:
		return fmt.Sprintf("bytes=%d-", max(0, r.first-r.margin))
	}
	return fmt.Sprintf("bytes=%d-%d", max(0, r.first-r.margin), r.last+r.margin)
}

// widenRange makes a request ask for margin more bytes on each side of its range, and returns the range as it was.
// It removes a range of bytes that it cannot widen, which asks for the whole. It leaves other units, such as rows, alone.
func widenRange(h http.Header, margin int) *byteRange {
	var asked *byteRange
	for _, name := range rangeHeaders {
		if !strings.Contains(strings.ToLower(strings.Join(h[name], ",")), "bytes") {
			continue
		}
		parsed := parseRange(h.Get(name))
		h.Del(name)
		if parsed != nil && asked == nil {
			asked = parsed
			asked.margin = int64(margin)
			h.Set(name, asked.widened())
		}
	}
	return asked
}

var errUnmaskablePart = errors.New("the server sent another part of its content than was asked for, at whose edge a secret could not be masked")

// narrowReply makes a partial reply's header describe the range that was asked, and returns a writer that passes only that to dst.
// Any other reply stays as it is.
func narrowReply(reply *http.Response, asked *byteRange, dst io.Writer) (io.Writer, error) {
	if reply.StatusCode != http.StatusPartialContent {
		return dst, nil
	}
	described := reply.Header.Get("Content-Range")
	inBytes := strings.Contains(strings.ToLower(described+reply.Header.Get("Content-Type")), "byte") // or multipart/byteranges
	if asked == nil && !inBytes {
		return dst, nil
	}
	m := contentRange.FindStringSubmatch(described)
	if asked == nil || m == nil {
		return nil, errUnmaskablePart
	}
	got := byteRange{first: number(m[1]), last: number(m[2])}
	total := m[3]
	kept, err := asked.within(got, got.last+1 >= number(total))
	if err != nil {
		return nil, err
	}

	length := max(0, kept.last+1-kept.first)
	reply.Header.Set("Content-Length", strconv.FormatInt(length, 10))
	reply.Header.Set("Content-Range", fmt.Sprintf("bytes %d-%d/%s", kept.first, kept.last, total))
	if length == 0 { // only the margin lay within the content
		reply.StatusCode = http.StatusRequestedRangeNotSatisfiable
		reply.Header.Set("Content-Range", "bytes */"+total)
	}
	// These are of the wider range.
	reply.Header.Del("Content-Md5")
	reply.Header.Del("Content-Digest")
	return &section{dst: dst, skip: kept.first - got.first, left: length}, nil
}

// within returns the part of r that got holds with both margins, since a server may send less than it is asked for.
// The content's own start and end need no margin.
func (r byteRange) within(got byteRange, reachesEnd bool) (byteRange, error) {
	kept := byteRange{first: r.first, last: min(r.last, got.last)}
	if r.suffix > 0 {
		kept.first = max(0, got.last+1-r.suffix)
	}
	if !reachesEnd {
		kept.last = min(r.last, got.last-r.margin)
	}
	if got.first > max(0, kept.first-r.margin) || !reachesEnd && kept.last < kept.first {
		return byteRange{}, errUnmaskablePart
	}
	return kept, nil
}

// A section passes on one stretch of what is written to it.
type section struct {
	dst        io.Writer
	skip, left int64
}

func (s *section) Write(p []byte) (int, error) {
	start := min(s.skip, int64(len(p)))
	end := min(start+s.left, int64(len(p)))
	s.skip -= start
	s.left -= end - start
	if start == end {
		return len(p), nil
	}
	_, err := s.dst.Write(p[start:end])
	return len(p), err
}
