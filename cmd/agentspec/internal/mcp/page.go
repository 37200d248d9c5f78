package mcp

import (
	"encoding/json"
	"errors"
	"unicode/utf8"
)

// pageBytes bounds a text or a list in a reply. That is about 4,000 tokens.
const pageBytes = 16 << 10

var errPageFull = errors.New("the page is full")

type offsetInput struct {
	Offset uint32 `json:"offset,omitempty" jsonschema:"where to begin: 0, or the next of an earlier reply"`
}

// more says where the next page begins.
type more struct {
	Next uint32 `json:"next" jsonschema:"the offset after this page"`
	More bool   `json:"more" jsonschema:"whether there is already more at that offset"`
}

// A textPage takes one page of all that is written to it, and then fails.
type textPage struct {
	offset uint32
	skip   int
	data   []byte
}

func newTextPage(offset uint32) *textPage { return &textPage{offset: offset, skip: int(offset)} }

func (p *textPage) Write(data []byte) (int, error) {
	skipped := min(p.skip, len(data))
	p.skip -= skipped
	p.data = append(p.data, data[skipped:]...)
	if p.isFull() {
		return len(data), errPageFull
	}
	return len(data), nil
}

func (p *textPage) isFull() bool { return len(p.data) > pageBytes }

// text ends the page between two characters.
func (p *textPage) text() (string, more) {
	end := min(len(p.data), pageBytes)
	for p.isFull() && end > pageBytes-utf8.UTFMax && !utf8.RuneStart(p.data[end]) {
		end--
	}
	return string(p.data[:end]), more{Next: p.offset + uint32(end), More: p.isFull()}
}

// An itemPage is a [textPage] for a list, whose offsets count items.
type itemPage[T any] struct {
	more
	items []T
	skip  uint32
	size  int
}

func newItemPage[T any](offset uint32) *itemPage[T] {
	return &itemPage[T]{more: more{Next: offset}, items: []T{}, skip: offset}
}

func (p *itemPage[T]) add(item T) error {
	if p.skip > 0 {
		p.skip--
		return nil
	}
	encoded, err := json.Marshal(item)
	if err != nil {
		return err
	}
	p.size += len(encoded)
	if p.More = p.size > pageBytes && len(p.items) > 0; p.More {
		return errPageFull
	}
	p.items = append(p.items, item)
	p.Next++
	return nil
}
