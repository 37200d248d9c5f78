package tokens

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"io"
)

// bedrockStream is the media type in which Bedrock wraps a model's events.
const bedrockStream = "application/vnd.amazon.eventstream"

// A frame has its length, that of its headers and a checksum; then its headers and its payload; and another checksum.
const (
	framePrelude  = 12
	frameChecksum = 4
	maxFrame      = 1 << 20
)

// bedrockEvents passes on the model's own JSON from each frame that is written to it. It ignores all after a faulty frame.
type bedrockEvents struct {
	to     io.Writer
	unread bytes.Buffer
	broken bool
}

func (b *bedrockEvents) Write(p []byte) (int, error) {
	if !b.broken {
		b.unread.Write(p)
	}
	for !b.broken && b.unread.Len() >= framePrelude {
		size := int64(binary.BigEndian.Uint32(b.unread.Bytes()))
		start := framePrelude + int64(binary.BigEndian.Uint32(b.unread.Bytes()[4:]))
		b.broken = size > maxFrame || start+frameChecksum > size
		if b.broken || int64(b.unread.Len()) < size {
			break
		}
		event := b.unread.Next(int(size))[start : size-frameChecksum]
		var wrapped struct{ Bytes []byte }
		if json.Unmarshal(event, &wrapped) == nil && wrapped.Bytes != nil {
			event = wrapped.Bytes
		}
		if _, err := b.to.Write(event); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}
