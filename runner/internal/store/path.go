package store

import (
	"encoding/json"
	"strconv"
)

// A Path is a file's name that survives JSON even if it is not UTF-8. As the key of a map, it does so only in a [PathMap].
type Path string

// MarshalText writes p with the escapes of a Go string.
func (p Path) MarshalText() ([]byte, error) { return []byte(p.escaped()), nil }

func (p Path) escaped() string {
	quoted := strconv.Quote(string(p))
	return quoted[1 : len(quoted)-1]
}

// UnmarshalText undoes MarshalText. It takes other text as it is, since the first release stored the keys of maps unescaped.
func (p *Path) UnmarshalText(data []byte) error {
	*p = Path(data)
	if unescaped, err := strconv.Unquote(`"` + string(data) + `"`); err == nil {
		*p = Path(unescaped)
	}
	return nil
}

// A PathMap is a map whose keys survive JSON.
// Package json does not call MarshalText for a key that is a string, although it does call UnmarshalText.
type PathMap[V any] map[Path]V

// MarshalJSON escapes the keys.
func (m PathMap[V]) MarshalJSON() ([]byte, error) {
	if m == nil {
		return []byte("null"), nil
	}
	escaped := make(map[string]V, len(m))
	for p, v := range m {
		escaped[p.escaped()] = v
	}
	return json.Marshal(escaped)
}
