package importer

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/compose-spec/compose-go/v2/interpolation"
	"github.com/compose-spec/compose-go/v2/tree"
)

// A stage holds copies of the Compose files that others include or extend. compose-go opens those by itself,
// wherever they are, so it is only ever given the names of copies. A stage must be closed.
type stage struct {
	dir       string
	originals map[string]string // by the name of the copy
}

// reserve returns the name for a copy of a file.
func (s *stage) reserve(original string) (string, error) {
	if s.dir == "" {
		dir, err := os.MkdirTemp("", "agentspec-import-")
		if err != nil {
			return "", err
		}
		s.dir = dir
		s.originals = map[string]string{}
	}
	name, err := filepath.Abs(filepath.Join(s.dir, fmt.Sprintf("%d.yaml", len(s.originals))))
	s.originals[name] = original
	return name, err
}

// add makes a copy of a file, and returns its name.
func (s *stage) add(original string, data []byte) (string, error) {
	name, err := s.reserve(original)
	if err != nil {
		return "", err
	}
	return name, os.WriteFile(name, data, 0o600)
}

func (s *stage) close() { os.RemoveAll(s.dir) }

// restoreNames puts the original's name for each copy's in a message.
func (s *stage) restoreNames(message string) string {
	for name, original := range s.originals {
		message = strings.ReplaceAll(message, name, original)
	}
	return message
}

// guard has compose-go fail on a file that is no copy, should it read a setting otherwise than the prescan did.
func (s *stage) guard(o *interpolation.Options) {
	onlyCopies := func(name string) (any, error) {
		if !s.Accept(name) {
			return nil, fmt.Errorf("%s cannot be followed where it is written", name)
		}
		return name, nil
	}
	places := []tree.Path{"services.*.extends.file", "jobs.*.extends.file", "include.[]", "include.[].path", "include.[].path.[]"}
	for _, at := range places {
		o.TypeCastMapping[at] = onlyCopies
	}
}

// Accept reports whether a name is that of a copy. With Load and Dir, it makes a stage a loader for compose-go.
func (s *stage) Accept(name string) bool { return s.originals[name] != "" }

// Load returns where a copy is.
func (s *stage) Load(_ context.Context, name string) (string, error) { return name, nil }

// Dir returns the directory from which the paths in a copy start.
func (s *stage) Dir(name string) string { return filepath.Dir(s.originals[name]) }
