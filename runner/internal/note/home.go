package note

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/fsutil"
)

// These lines enclose the note, so that the next start can tell it from the rest of its file.
const (
	beginMark = "<!-- agentspec: begin. This part is rewritten at each start. -->\n"
	endMark   = "<!-- agentspec: end -->\n"
)

const maxFile = 1 << 20

var errNoPlace = errors.New("a mount, a cache or something other than a file is in its way")

// A Home is that of a sandbox which is not running. What is in it may be the agent's work, and so hostile.
type Home struct {
	Top   *os.Root // Top is where files are written.
	Lower *os.Root // Lower has the image's files if the home is an overlay, and is otherwise nil.

	// Covered has the path within the home of each mount and cache. For a mount, its value is the source on the host.
	Covered map[string]string
}

// A file is one that the agent reads, as the sandbox would see it.
type file struct {
	name     string
	own      string // This is its text, without any note.
	hasNote  bool
	unknown  bool // It may have text, which cannot be read from here.
	writable bool
}

// Write puts the note in the first of an agent's files that can take it, and takes an earlier note out of the others.
func (h Home) Write(place plan.AgentNote, note string) error {
	var files []file
	for _, name := range place.Files {
		files = append(files, h.read(name))
	}
	chosen, hidden := choose(files, place.OnlyLast)
	for _, f := range files {
		if f.name != chosen && f.hasNote && f.writable {
			if err := h.replace(f.name, f.own); err != nil {
				return err
			}
		}
	}
	for _, f := range files {
		if f.name == chosen {
			return h.replace(f.name, endLine(f.own)+beginMark+endLine(hidden)+note+endMark)
		}
	}
	return errNoPlace
}

// choose returns the name of the file for the note, or "" if there is none, and the user's text that this file would hide.
func choose(files []file, onlyLast bool) (name, hidden string) {
	first := 0
	for i, f := range files {
		if onlyLast && (f.unknown || strings.TrimSpace(f.own) != "") {
			first = i
		}
	}
	for _, f := range files[first:] {
		if f.writable {
			return f.name, hidden
		}
		if onlyLast && f.unknown {
			break
		}
		if onlyLast {
			hidden += f.own
		}
	}
	return "", ""
}

func (h Home) read(name string) file {
	for at, source := range h.Covered {
		if at == name && source != "" {
			data, err := fsutil.ReadRegular(source, maxFile)
			return file{name: name, own: string(data), unknown: err != nil}
		}
		if fsutil.Overlap(name, at) {
			return file{name: name, unknown: true}
		}
	}
	content, err := readRegular(h.Top, name)
	if errors.Is(err, fs.ErrNotExist) && h.Lower != nil {
		content, err = readRegular(h.Lower, name)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return file{name: name, unknown: true}
	}
	own := withoutNote(content)
	return file{name: name, own: own, hasNote: own != content, writable: true}
}

// readRegular opens nothing but a regular file, since a named pipe would block.
func readRegular(root *os.Root, name string) (string, error) {
	info, err := root.Lstat(name)
	switch {
	case err != nil:
		return "", err
	case info.Mode()&fs.ModeCharDevice != 0: // This is an overlay's mark for a deleted file.
		return "", nil
	case !info.Mode().IsRegular():
		return "", fsutil.ErrNotRegular
	case info.Size() > maxFile:
		return "", fsutil.ErrTooLarge
	}
	data, err := root.ReadFile(name)
	return string(data), err
}

func withoutNote(content string) string {
	before, rest, found := strings.Cut(content, beginMark)
	end := strings.LastIndex(rest, endMark)
	if !found || end < 0 {
		return content
	}
	return before + rest[end+len(endMark):]
}

func endLine(s string) string {
	if s == "" || strings.HasSuffix(s, "\n") {
		return s
	}
	return s + "\n"
}

// replace gives a file other content, or removes it if that is empty. The old file stays whole until the new one is,
// and is not written to, since it may share its inode with the image's.
func (h Home) replace(name, content string) error {
	if content == "" {
		return h.Top.Remove(name)
	}
	if err := h.Top.MkdirAll(path.Dir(name), 0o700); err != nil {
		return err
	}
	draft := name + "." + rand.Text()
	defer h.Top.Remove(draft) //nolint:errcheck // It is gone unless a step has failed.
	if err := h.Top.WriteFile(draft, []byte(content), 0o600); err != nil {
		return err
	}
	return h.Top.Rename(draft, name)
}
