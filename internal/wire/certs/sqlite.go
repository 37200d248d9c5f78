package certs

import (
	"encoding/binary"
	"slices"
)

// This file writes a SQLite database of one small table, since a whole SQLite would double the guest's size.
// See https://www.sqlite.org/fileformat.html.

const (
	pageSize       = 32 << 10
	fileHeaderSize = 100
	leafPage       = 0x0d
	interiorPage   = 0x05
	maxRecord      = pageSize / 2 // A longer one is left out, so that none needs a second page.
	maxLeaves      = 2048         // One interior page can point to this many.
)

// A field is a value of a row. The zero value is NULL.
type field struct {
	serialType int
	data       []byte
}

func blob(data []byte) field { return field{12 + 2*len(data), data} }
func text(s string) field    { return field{13 + 2*len(s), []byte(s)} }

func appendVarint(b []byte, n int) []byte {
	digits := []byte{byte(n & 0x7f)}
	for n >>= 7; n > 0; n >>= 7 {
		digits = append(digits, byte(n&0x7f|0x80))
	}
	slices.Reverse(digits)
	return append(b, digits...)
}

// record encodes a row.
func record(row []field) []byte {
	var types, data []byte
	for _, f := range row {
		types = appendVarint(types, f.serialType)
		data = append(data, f.data...)
	}
	headerSize := len(types) + 1 // It counts the bytes of its own number.
	if headerSize > 0x7f {
		headerSize++
	}
	return slices.Concat(appendVarint(nil, headerSize), types, data)
}

func leafCell(id int, record []byte) []byte {
	return append(appendVarint(appendVarint(nil, len(record)), id), record...)
}

// page returns a page of cells whose header is at start. lastChild is 0 for a leaf.
func page(start int, cells [][]byte, lastChild int) []byte {
	order := binary.BigEndian
	p := make([]byte, pageSize)
	p[start] = leafPage
	pointers := p[start+8:]
	if lastChild != 0 {
		p[start] = interiorPage
		order.PutUint32(p[start+8:], uint32(lastChild))
		pointers = p[start+12:]
	}
	content := pageSize
	for i, cell := range cells {
		content -= len(cell)
		copy(p[content:], cell)
		order.PutUint16(pointers[2*i:], uint16(content))
	}
	order.PutUint16(p[start+3:], uint16(len(cells)))
	order.PutUint16(p[start+5:], uint16(content))
	return p
}

// tablePages returns the pages of a table whose root is page number root.
func tablePages(root int, records [][]byte) [][]byte {
	const room = pageSize - 8
	var leaves, links, cells [][]byte
	used := 0
	for i, r := range slices.DeleteFunc(records, func(r []byte) bool { return len(r) > maxRecord }) {
		cell := leafCell(i+1, r)
		if used+len(cell)+2 > room {
			if len(leaves) == maxLeaves {
				break
			}
			leaves = append(leaves, page(0, cells, 0))
			links = append(links, appendVarint(binary.BigEndian.AppendUint32(nil, uint32(root+len(leaves))), i))
			cells = nil
			used = 0
		}
		cells = append(cells, cell)
		used += len(cell) + 2
	}
	leaves = append(leaves, page(0, cells, 0))
	if len(leaves) == 1 {
		return leaves
	}
	return append([][]byte{page(0, links, root+len(leaves))}, leaves...)
}

// database returns a file with one table, whose rows are numbered from 1.
func database(table, columns string, records [][]byte) []byte {
	const root = 2
	pages := tablePages(root, records)
	oneByte := field{1, []byte{root}}
	schema := record([]field{text("table"), text(table), text(table), oneByte, text("CREATE TABLE " + table + " (" + columns + ")")})
	first := page(fileHeaderSize, [][]byte{leafCell(1, schema)}, 0)
	order := binary.BigEndian
	copy(first, "SQLite format 3\x00")
	order.PutUint16(first[16:], pageSize)
	copy(first[18:], []byte{1, 1, 0, 64, 32, 32}) // The format fixes these versions and fractions.
	order.PutUint32(first[28:], uint32(1+len(pages)))
	order.PutUint32(first[44:], 4) // This is the schema's format.
	order.PutUint32(first[56:], 1) // Text is in UTF-8.
	return append(first, slices.Concat(pages...)...)
}
