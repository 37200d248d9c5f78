// Package treepath holds the paths of files within a work tree, which may have any bytes.
package treepath

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
)

// A Path is a file's name that survives JSON even if it is not UTF-8. As the key of a map, it does so only in a [Map].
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

// A Map is a map whose keys survive JSON.
// Package json does not call MarshalText for a key that is a string, although it does call UnmarshalText.
type Map[V any] map[Path]V

// MarshalJSON escapes the keys.
func (m Map[V]) MarshalJSON() ([]byte, error) {
	if m == nil {
		return []byte("null"), nil
	}
	escaped := make(map[string]V, len(m))
	for p, v := range m {
		escaped[p.escaped()] = v
	}
	return json.Marshal(escaped)
}

// IsGitDir reports whether some file system would take name for ".git".
func IsGitDir(name string) bool {
	if !strings.ContainsAny(name, "gG") {
		return false
	}
	name = strings.Map(func(r rune) rune {
		if r >= 0x200c && r <= 0x200f || r >= 0x202a && r <= 0x202e || r >= 0x206a && r <= 0x206f || r == 0xfeff {
			return -1 // HFS+ ignores these characters in a name.
		}
		return r
	}, name)
	name, _, _ = strings.Cut(name, ":") // On NTFS, a colon starts the name of a stream.
	name = strings.TrimRight(name, ". ")
	return strings.EqualFold(name, ".git") || strings.EqualFold(name, "git~1")
}

// Check refuses a path that leaves a work tree or enters its .git.
func Check(p string) error {
	for name := range strings.SplitSeq(p, "/") {
		if name == "" || name == "." || name == ".." || IsGitDir(name) {
			return fmt.Errorf("%q is not a path inside the workspace", p)
		}
	}
	return nil
}
