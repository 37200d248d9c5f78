package secret

import (
	"crypto/subtle"
	"math/rand/v2"
	"slices"
)

// hashKey is odd, and is new in each process. The sandbox cannot know it.
var hashKey = rand.Uint64() | 1

// extendHash returns the hash of a text with one more byte.
func extendHash(hash uint64, c byte) uint64 { return (hash + uint64(c)) * hashKey }

func hashOf(text string) uint64 {
	var hash uint64
	for _, c := range []byte(text) {
		hash = extendHash(hash, c)
	}
	return hash
}

// A search finds needles in text that the sandbox may have chosen, and whose delay it can measure.
//
// An ordinary search slows down on text that starts as a needle does, which would confirm a guess at the
// start of a secret. This one compares a keyed rolling hash (Rabin and Karp), so a near miss costs the same as any other text.
type search struct {
	byHash map[uint64]Needles
	passes []pass
	window int
	likely hashSet // spares most look-ups in byHash

	// Every value is at least longLine bytes and has no control character. A download of binary data has few such stretches.
	onlyLongLines bool
}

const longLine = 32

// A pass looks at every stretch of one length.
type pass struct {
	length int
	shift  uint64 // hashKey to the power of length
}

func newPass(length int) pass {
	p := pass{length: length, shift: 1}
	for square := hashKey; length > 0; length /= 2 {
		if length%2 == 1 {
			p.shift *= square
		}
		square *= square
	}
	return p
}

func newSearch(needles Needles) *search {
	s := &search{byHash: map[uint64]Needles{}, window: needles.Window(), onlyLongLines: true}
	for _, n := range needles {
		s.byHash[n.hash] = append(s.byHash[n.hash], n)
		s.likely.add(n.hash)
		if n.valueSize < longLine || len(n.text()) < longLine || slices.ContainsFunc([]byte(n.text()), isControl) {
			s.onlyLongLines = false
		}
		if p := newPass(len(n.text())); !slices.Contains(s.passes, p) {
			s.passes = append(s.passes, p)
		}
	}
	// The number of lengths depends on which of a value's characters need escaping, so repeated passes hide it.
	for len(s.passes)%maxLengths != 0 {
		s.passes = append(s.passes, s.passes[0])
	}
	return s
}

// masked returns a copy of data in which each needle is overwritten with asterisks.
func (s *search) masked(data []byte) []byte {
	out := slices.Clone(data)
	scratch := make([]uint64, s.window+len(data))
	if !s.onlyLongLines {
		s.mask(out, data, scratch)
		return out
	}
	for start := 0; start+longLine <= len(data); {
		if skipped := afterLast(data[start:start+longLine], isControl); skipped > 0 {
			start += skipped
			continue
		}
		end := start + longLine
		for end < len(data) && !isControl(data[end]) {
			end++
		}
		s.mask(out[start:end], data[start:end], scratch)
		start = end
	}
	return out
}

// mask overwrites in out the needles that are in data. scratch starts with a window of zeros, which stand
// for the hashes before data, so that every pass does the same work however short data is.
func (s *search) mask(out, data []byte, scratch []uint64) {
	ends := scratch[s.window:][:len(data)] // the hash of data up to and with each byte
	var hash uint64
	for i, c := range data {
		hash = extendHash(hash, c)
		ends[i] = hash
	}
	for _, p := range s.passes {
		starts := scratch[s.window-p.length:]
		for i := 0; ; i++ {
			i += s.likely.skip(starts[i:], ends[i:], p.shift)
			if i == len(data) {
				break
			}
			for _, n := range s.byHash[ends[i]-starts[i]*p.shift] {
				n.maskIfAt(out, data, i+1)
			}
		}
	}
}

// A hashSet has a bit for the top 16 bits of each hash in it, so it takes a few others for members too.
type hashSet [1 << 10]uint64

func (set *hashSet) add(hash uint64)      { set[hash>>54] |= 1 << (hash >> 48 % 64) }
func (set *hashSet) has(hash uint64) bool { return set[hash>>54]&(1<<(hash>>48%64)) != 0 }

// skip returns how many stretches come before the first whose hash is in the set.
func (set *hashSet) skip(starts, ends []uint64, shift uint64) int {
	starts = starts[:len(ends)]
	for i, end := range ends {
		if set.has(end - starts[i]*shift) {
			return i
		}
	}
	return len(ends)
}

// maskIfAt overwrites the needle in out, if data has it just before end.
func (n needle) maskIfAt(out, data []byte, end int) {
	start := end - len(n.text())
	if start < 0 || subtle.ConstantTimeCompare(data[start:end], []byte(n.text())) != 1 {
		return
	}
	if n.bitsBefore && start > 0 && isBase64(data[start-1]) {
		start--
	}
	if n.bitsAfter && end < len(data) && isBase64(data[end]) {
		end++
	}
	for i := start; i < end; i++ {
		out[i] = '*'
	}
}

func isBase64(c byte) bool {
	return 'A' <= c && c <= 'Z' || 'a' <= c && c <= 'z' || '0' <= c && c <= '9' || c == '+' || c == '/'
}
