package tokens

import (
	"slices"
	"strings"
)

// These bound a scanner's memory, whatever it reads.
const (
	maxDepth = 32       // Below this, every string counts as text.
	maxWord  = 64       // of a key, or of an event's type
	maxUsage = 16 << 10 // of a usage object
)

// An event is what counts of one JSON object: a whole reply, or one part of a stream.
type event struct {
	kind      string // its "type"
	ambiguous bool   // another parser might find another type in it
	usage     []byte // the JSON of its usage object, if it has one
	stopped   bool   // it says why the model has stopped
	text      int64  // bytes of its strings that the model may have written
}

// A scanner finds the JSON objects in a stream, and skips what lies between them. So it reads a plain reply,
// an array of replies and server-sent events alike. It is written for this job because encoding/json holds
// each value whole, and a reply may have one of many megabytes. It does not check that the JSON is valid.
type scanner struct {
	event  event   // so far
	levels []level // the open objects and arrays, outermost first
	deeper int64   // how many more are open

	wantsKey bool
	inString bool
	escaped  bool   // the last byte was a string's backslash
	word     []byte // the start of the string
	length   int64  // of the string

	usageDepth int // how many levels are open within the usage object, while that is read; else 0
	usage      []byte
}

type level struct {
	isArray bool
	key     string // of the value that is being read
}

// scan reads the next part of the stream, and passes each object that ends in it to found.
func (s *scanner) scan(data []byte, found func(event)) {
	for _, b := range data {
		if s.usageDepth > 0 && len(s.usage) < maxUsage {
			s.usage = append(s.usage, b)
		}
		switch {
		case len(s.levels) == 0:
			if b == '{' {
				s.open(b)
			}
		case s.inString && b == '\n': // No string holds this, so the object was cut and another may follow.
			found(s.take())
		case s.inString:
			s.readString(b)
		case b == '"':
			s.inString = true
			s.word = s.word[:0]
			s.length = 0
		case b == '{' || b == '[':
			s.open(b)
		case b == '}' || b == ']':
			s.close()
			if len(s.levels) == 0 {
				found(s.take())
			}
		case b == ',':
			s.wantsKey = s.deeper == 0 && !s.innermost().isArray
		}
	}
}

// take returns the object as far as it has been read, and begins to look for the next.
func (s *scanner) take() event {
	if s.inString {
		s.endString()
	}
	e := s.event
	*s = scanner{levels: s.levels[:0], word: s.word}
	return e
}

func (s *scanner) innermost() *level { return &s.levels[len(s.levels)-1] }

func (s *scanner) open(bracket byte) {
	if len(s.levels) == maxDepth {
		s.deeper++
		s.wantsKey = false
		return
	}
	if bracket == '{' && s.atUsage() {
		s.usageDepth = len(s.levels) + 1
		s.usage = []byte{bracket}
	}
	s.levels = append(s.levels, level{isArray: bracket == '['})
	s.wantsKey = bracket == '{'
}

func (s *scanner) close() {
	s.wantsKey = false
	if s.deeper > 0 {
		s.deeper--
		return
	}
	if len(s.levels) == s.usageDepth {
		s.event.usage = s.usage
		s.usageDepth = 0
	}
	s.levels = s.levels[:len(s.levels)-1]
}

// atUsage reports whether the next value is where a vendor reports usage. Anywhere else, the model may have written it.
func (s *scanner) atUsage() bool {
	wrapped := len(s.levels) == 2 && (s.levels[0].key == "message" || s.levels[0].key == "response")
	if len(s.levels) != 1 && !wrapped {
		return false
	}
	key := s.innermost().key
	return key == "usage" || key == "usageMetadata"
}

func (s *scanner) readString(b byte) {
	if b == '"' && !s.escaped {
		s.endString()
		return
	}
	s.escaped = b == '\\' && !s.escaped
	s.length++
	if len(s.word) < maxWord {
		s.word = append(s.word, b)
	}
}

func (s *scanner) endString() {
	s.inString = false
	at := s.innermost()
	isKey := s.wantsKey
	s.wantsKey = false
	if isKey {
		at.key = string(s.word)
	}
	switch {
	case s.usageDepth > 0:
	case s.deeper > 0 || slices.ContainsFunc(s.levels[:len(s.levels)-1], holdsArguments):
		s.event.text += s.length
	case len(s.levels) == 1 && s.noteType(isKey):
	case isKey:
	case at.key == "finish_reason" || at.key == "finishReason":
		s.event.stopped = s.event.stopped || s.length > 0
	case !isLabel(at.key):
		s.event.text += s.length
	}
}

// noteType takes a string of the outermost object, and reports whether it is that object's type.
func (s *scanner) noteType(isKey bool) bool {
	key := s.levels[0].key
	isType := strings.EqualFold(key, "type")
	if (isKey || isType) && slices.Contains(s.word, '\\') || isKey && isType && s.event.kind != "" {
		s.event.ambiguous = true
	}
	if isKey || !isType {
		return false
	}
	s.event.kind = string(s.word)
	return true
}

// holdsArguments reports whether a level's value is the arguments of a tool, in which the model writes the keys too.
func holdsArguments(l level) bool { return l.key == "args" || l.key == "input" }

// isLabel reports whether the string of a key comes from the vendor, and not from the model.
func isLabel(key string) bool {
	switch key {
	case "id", "item_id", "call_id", "responseId", "type", "object", "role", "status", "model", "modelVersion", "provider",
		"service_tier", "system_fingerprint", "obfuscation", "createTime", "stop_reason", "native_finish_reason",
		"signature", "thoughtSignature", "embedding":
		return true
	}
	return false
}
