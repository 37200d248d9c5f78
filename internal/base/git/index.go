package git

import (
	"context"
	"fmt"
	"strings"
)

// An IndexEntry is what git's index has for a path.
type IndexEntry struct {
	Mode, Object string
	Omitted      bool // Git expects no file in the work tree, as outside a sparse checkout.

	seconds, nanoseconds int64
	size                 uint32
}

// Describes reports whether a file had this size and time of modification, in Unix nanoseconds, when git found it to be Object.
func (e IndexEntry) Describes(size, modified int64) bool {
	sameFraction := e.nanoseconds == 0 || e.nanoseconds == modified%1e9 // Some writers of an index keep whole seconds.
	return e.size == uint32(size) && e.seconds == modified/1e9 && sameFraction
}

// ReadIndex returns the entries of the wanted paths, which are relative to the directory that g is in.
// It leaves out those that are in conflict. No file of the work tree is read, so no filter runs.
func ReadIndex(ctx context.Context, g Git, wanted func(path string, omitted bool) bool) (map[string]IndexEntry, error) {
	// Each entry is a line that ends in a NUL, and then indented lines with the file's metadata.
	rest, err := g.Output(ctx, nil, "ls-files", "-z", "-t", "--stage", "--debug")
	if err != nil {
		return nil, err
	}
	entries := map[string]IndexEntry{}
	for rest != "" {
		var line string
		line, rest, _ = strings.Cut(rest, "\x00")
		about, path, _ := strings.Cut(line, "\t")
		e := IndexEntry{Omitted: strings.HasPrefix(about, "S ")}
		isWanted := strings.HasSuffix(about, " 0") && wanted(path, e.Omitted)
		for strings.HasPrefix(rest, " ") {
			line, rest, _ = strings.Cut(rest, "\n")
			if isWanted {
				e.readMetadata(line)
			}
		}
		if !isWanted {
			continue
		}
		var tag string
		if _, err := fmt.Sscan(about, &tag, &e.Mode, &e.Object); err != nil {
			return nil, fmt.Errorf("git ls-files printed %q", about)
		}
		entries[path] = e
	}
	return entries, nil
}

// readMetadata takes what it knows from a line. An entry whose lines it cannot read describes no file.
func (e *IndexEntry) readMetadata(line string) {
	switch key, value, _ := strings.Cut(strings.TrimSpace(line), ": "); key {
	case "mtime":
		_, _ = fmt.Sscanf(value, "%d:%d", &e.seconds, &e.nanoseconds)
	case "size":
		_, _ = fmt.Sscanf(value, "%d", &e.size)
	}
}
