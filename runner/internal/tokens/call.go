package tokens

import (
	"context"
	"errors"
	"io"
	"mime"
	"net/http"
	"strings"
	"sync"
)

// largestDecodedReply bounds the work for a reply that is compressed although the server was asked not to.
const largestDecodedReply = 256 << 20

// A Call is one request to a model, from its admission until it is counted. It keeps no text, and holds back none.
type Call struct {
	meter *Meter
	held  []int64 // the room in each of the meter's budgets

	mu           sync.Mutex
	ended        bool
	requestSize  size
	reply        reply
	requestInlet io.WriteCloser // leads to requestSize; nil once it is closed
	replyInlet   io.WriteCloser // leads to reply
}

// A size counts the bytes that are written to it.
type size int64

func (s *size) Write(p []byte) (int, error) {
	*s += size(len(p))
	return len(p), nil
}

// Begin waits until the budgets have room for a request, and changes it so that it and its reply can be read.
// It may fail with a [SpentError]. Otherwise the caller must pass any reply to [Call.Watch], and must end the call.
func (m *Meter) Begin(ctx context.Context, r *http.Request) (*Call, error) {
	encoding := encodingOf(r.Header)
	expected := r.ContentLength
	if expected < 0 || encoding != "" {
		expected = largestRequest
	}
	c, err := m.admit(ctx, expected)
	if err != nil {
		return nil, err
	}
	r.Header.Set("Accept-Encoding", "identity")
	c.mu.Lock()
	defer c.mu.Unlock()
	if r.Body != nil && !c.ended {
		c.requestInlet = m.decode(encoding, &c.requestSize, largestRequest)
		r.Body = watched{r.Body, c.sawRequest}
	}
	return c, nil
}

// Watch has the call see a reply's body as that is read.
func (c *Call) Watch(r *http.Response) {
	mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ended {
		return
	}
	c.reply.rejected = r.StatusCode >= http.StatusMultipleChoices
	c.reply.opaque = mediaType != "text/event-stream" && !strings.Contains(mediaType, "json")
	var body io.Writer = &c.reply
	if mediaType == bedrockStream {
		c.reply.opaque = false
		body = &bedrockEvents{to: body}
	}
	c.replyInlet = c.meter.decode(encodingOf(r.Header), body, largestDecodedReply)
	r.Body = watched{r.Body, c.sawReply}
}

// A watched body shows each read to a function, before its reader gets it.
type watched struct {
	io.ReadCloser
	saw func(data []byte, atEnd bool)
}

func (w watched) Read(p []byte) (int, error) {
	n, err := w.ReadCloser.Read(p)
	w.saw(p[:n], errors.Is(err, io.EOF))
	return n, err
}

func (c *Call) sawRequest(data []byte, atEnd bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.requestInlet == nil {
		return
	}
	_, _ = c.requestInlet.Write(data) // Its Close reports any failure.
	if atEnd {
		c.closeRequest()
	}
}

func (c *Call) closeRequest() {
	if c.requestInlet != nil && c.requestInlet.Close() != nil {
		c.requestSize = largestRequest // A few bytes that cannot be decoded may stand for any number.
	}
	c.requestInlet = nil
}

func (c *Call) sawReply(data []byte, atEnd bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ended {
		return
	}
	_, _ = c.replyInlet.Write(data) // Its Close reports any failure.
	c.reply.received += int64(len(data))
	c.reply.whole = atEnd
}

// End counts the call, with an estimate for what its reply has not reported. Only the first End does anything.
func (c *Call) End() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ended {
		return
	}
	c.ended = true
	c.closeRequest()
	if c.replyInlet != nil && c.replyInlet.Close() != nil {
		c.reply.opaque = true
	}
	c.meter.settle(c.reply.cost(min(int64(c.requestSize), largestRequest)), c.held)
	c.meter.forget(c)
}
