package tree

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/agentspec/agentspec/internal/base/fsutil"
)

const (
	maxListing = 256 << 20
	maxRecord  = 8 << 10

	// Settling is how long after a change a file's stamp could survive another: a few ticks of the kernel's clock.
	Settling = 25 * time.Millisecond
)

// A Kind is what a listed path is.
type Kind byte

// The kinds.
const (
	Dir     Kind = 'd'
	File    Kind = 'f' // A symlink is a File too.
	Special Kind = 's'
	Unread  Kind = 'u' // The content of this directory is not listed.
)

// An Entry is a path below the listed directory.
type Entry struct {
	Kind  Kind
	Path  string
	Stamp string // A File's stamp differs after any change. It is empty if that cannot be promised.
}

// A Listing holds the entries of each directory, by its path; the top's is ".".
type Listing map[string][]Entry

// List writes a record for all that is below dir, except within skipped, and then an
// empty one. With unlock, it makes readable what is not; nothing else may be running.
func List(w io.Writer, dir string, skipped []string, unlock bool) error {
	skip := map[string]bool{}
	for _, rel := range skipped {
		skip[rel] = true
	}
	out := bufio.NewWriterSize(w, 32<<10)
	var walk func(rel string)
	record := func(kind Kind, stamp, rel string) { fmt.Fprintf(out, "%c%s %s\x00", kind, stamp, rel) }
	walk = func(rel string) {
		full := filepath.Join(dir, rel)
		info, err := os.Lstat(full)
		if err == nil && unlock && info.Mode()&fs.ModeSymlink == 0 && !skip[rel] {
			need := fs.FileMode(0o400)
			if info.IsDir() {
				need = 0o500
			}
			if info.Mode()&need != need {
				_ = os.Chmod(full, info.Mode()|need)
			}
		}
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil || info.IsDir() && skip[rel]:
			record(Unread, "", rel)
		case info.IsDir():
			entries, err := os.ReadDir(full)
			if err != nil {
				record(Unread, "", rel)
				return
			}
			record(Dir, "", rel)
			for _, e := range entries {
				walk(path.Join(rel, e.Name()))
			}
		case info.Mode()&fs.ModeType&^fs.ModeSymlink != 0:
			record(Special, "", rel)
		case time.Since(time.Unix(0, fsutil.StampOf(info).Changed)) < Settling:
			record(File, "", rel)
		default:
			s := fsutil.StampOf(info)
			record(File, fmt.Sprintf("%x.%x.%x", s.Inode, s.Size, s.Changed), rel)
		}
	}
	walk(".")
	_ = out.WriteByte(0)
	return out.Flush()
}

// ReadListing reads what [List] wrote. A listing that is cut short is an error, and
// in one that it returns, each path is clean and lies in a directory listed before it.
func ReadListing(r io.Reader) (Listing, error) {
	in := bufio.NewReaderSize(io.LimitReader(r, maxListing), maxRecord)
	listing := Listing{}
	for {
		data, err := in.ReadSlice(0)
		if err != nil {
			return nil, fmt.Errorf("the list of files is cut short, or over %d MiB: %w", maxListing>>20, err)
		}
		if _, top := listing["."]; len(data) == 1 && top {
			return listing, nil
		} else if len(data) == 1 {
			return nil, errors.New("the workspace itself cannot be read")
		}
		e := Entry{Kind: Kind(data[0])}
		e.Stamp, e.Path, _ = strings.Cut(string(data[1:len(data)-1]), " ")
		_, repeated := listing[e.Path]
		if siblings, placed := listing[path.Dir(e.Path)]; e.Path != "." || repeated {
			wellFormed := filepath.IsLocal(e.Path) && path.Clean(e.Path) == e.Path && strings.ContainsRune("dfsu", rune(e.Kind))
			if !placed || repeated || !wellFormed {
				return nil, fmt.Errorf("the list of files has no place for %.100q", e.Path)
			}
			listing[path.Dir(e.Path)] = append(siblings, e)
		}
		if e.Kind == Dir {
			listing[e.Path] = nil
		}
	}
}
