package mounts

import (
	"archive/tar"
	"bufio"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/agentspec/agentspec/internal/base/fsutil"
)

// These bound one mount.
const (
	maxBytes     = 4 << 30
	maxEntries   = 500_000
	maxNameBytes = 64 << 20 // The names and links of all its entries are kept in memory.

	maxEntryDepth = 256 // A merge looks at each parent of each entry.
)

const (
	top        = "mount" // This is the top entry of each archive that is asked for, or stored.
	bufferSize = 256 << 10
)

// A source writes an archive whose top entry is called [top].
type source func(io.Writer) error

// A version is all that counts as a change to a file.
type version struct {
	kind byte
	mode int64
	link string
	sum  [sha256.Size]byte
}

// An entry is one file of a mount.
type entry struct {
	version
	modified time.Time
}

// A listing has a mount's files by their relative paths. The mount itself is ".".
type listing map[string]entry

func (l listing) equal(other listing) bool {
	for name, e := range l {
		if other[name].version != e.version {
			return false
		}
	}
	return len(l) == len(other)
}

// pipe runs write and read at once, with the output of one as the input of the other.
// The error is that of the side that failed first.
func pipe(write func(io.Writer) error, read func(io.Reader) error) error {
	r, w := io.Pipe()
	first := make(chan error, 2)
	done := make(chan struct{})
	go func() {
		defer close(done)
		buffered := bufio.NewWriterSize(w, bufferSize)
		err := write(buffered)
		if err == nil {
			err = buffered.Flush()
		}
		if err != nil {
			first <- err
		}
		w.CloseWithError(err)
	}()
	err := read(r)
	if err == nil {
		_, err = io.CopyN(io.Discard, r, 1<<20) // An archive may end with padding.
		if errors.Is(err, io.EOF) {
			err = nil
		}
	}
	if err != nil {
		first <- err
	}
	r.Close()
	<-done
	close(first)
	return <-first
}

// A walker goes through a hostile archive. It passes on only files, directories and links that lie in
// a directory of the same archive, so that no entry can lead through a symlink or out of the mount.
type walker struct {
	hidden []string // Other mounts lie at these relative paths, which are left out.
	// begin, if it is set, gets each header with its relative name, and returns where the content goes.
	begin func(header *tar.Header) (io.Writer, error)
	// end, if it is set, is called after the content.
	end func(header *tar.Header, e entry) error

	files                   listing
	bytes, names, headCount int64
}

// walk returns the listing of an archive.
func (w walker) walk(from source) (listing, error) {
	w.files = listing{}
	err := pipe(from, func(r io.Reader) error {
		archive := tar.NewReader(r)
		buffer := make([]byte, 32<<10)
		for {
			header, err := archive.Next()
			if errors.Is(err, io.EOF) {
				return nil
			}
			if err != nil {
				return err
			}
			if err := w.visit(header, archive, buffer); err != nil {
				return err
			}
		}
	})
	if err == nil && len(w.files) == 0 {
		err = errors.New("it is neither a file nor a directory")
	}
	return w.files, err
}

func (w *walker) visit(given *tar.Header, content io.Reader, buffer []byte) error {
	if err := w.count(given); err != nil {
		return err
	}
	header, err := w.check(given)
	if header == nil {
		return err
	}
	sum := sha256.New()
	var out io.Writer = sum
	if w.begin != nil {
		sink, err := w.begin(header)
		if err != nil {
			return err
		}
		out = io.MultiWriter(sum, sink)
	}
	if _, err := io.CopyBuffer(out, io.LimitReader(content, header.Size), buffer); err != nil {
		return err
	}
	e := entry{version{kind: header.Typeflag, mode: header.Mode, link: header.Linkname}, header.ModTime}
	sum.Sum(e.sum[:0])
	if header.Typeflag == tar.TypeLink {
		e = w.files[header.Linkname]
	}
	w.files[header.Name] = e
	if w.end != nil {
		return w.end(header, e)
	}
	return nil
}

func (w *walker) count(header *tar.Header) error {
	w.headCount++
	w.names += int64(len(header.Name) + len(header.Linkname))
	w.bytes += min(max(header.Size, 0), maxBytes+1)
	if w.bytes > maxBytes || w.headCount > maxEntries || w.names > maxNameBytes {
		return fmt.Errorf("a mount holds at most %d GiB in %d files; mount a smaller directory", maxBytes>>30, maxEntries)
	}
	return nil
}

// check returns a header with only what a copy keeps, or nil for an entry that is left out.
func (w *walker) check(given *tar.Header) (*tar.Header, error) {
	name, err := relative(given.Name)
	if err != nil {
		return nil, err
	}
	if len(name) > maxPath || strings.Count(name, "/") >= maxEntryDepth {
		return nil, fmt.Errorf("a path in a mount has at most %d bytes and %d levels, and %.200q has more", maxPath, maxEntryDepth, name)
	}
	if slices.ContainsFunc(w.hidden, func(dir string) bool { return fsutil.Within(name, dir) }) {
		return nil, nil
	}
	if _, twice := w.files[name]; twice || name != "." && w.files[path.Dir(name)].kind != tar.TypeDir {
		return nil, fmt.Errorf("its archive has %.200q out of place", given.Name)
	}
	// A name can be a slice of a megabyte of PAX records, all of which it would keep in memory.
	header := &tar.Header{
		Name: strings.Clone(name), Typeflag: given.Typeflag, Mode: given.Mode & 0o1777, ModTime: given.ModTime,
		Uid: given.Uid, Gid: given.Gid, Format: tar.FormatPAX,
	}
	switch given.Typeflag {
	case tar.TypeDir:
	case tar.TypeReg:
		header.Size = given.Size
	case tar.TypeSymlink:
		header.Mode = 0o777
		header.Linkname = strings.Clone(given.Linkname)
	case tar.TypeLink:
		target, err := relative(given.Linkname)
		if err != nil || w.files[target].kind != tar.TypeReg {
			return nil, fmt.Errorf("%.200q is a hard link to a file outside the mount", name)
		}
		header.Linkname = strings.Clone(target)
	default:
		return nil, nil
	}
	return header, nil
}

// relative returns the path of an entry below the top one.
func relative(name string) (string, error) {
	name = strings.TrimSuffix(name, "/")
	if name == top {
		return ".", nil
	}
	below, ok := strings.CutPrefix(name, top+"/")
	// A name need not be UTF-8, which ValidPath asks for.
	if !ok || below == "." || !fs.ValidPath(strings.ToValidUTF8(below, "_")) {
		return "", fmt.Errorf("its archive has %.200q out of place", name)
	}
	return below, nil
}

// moved returns a copy of a checked header, for an archive whose top entry is called name.
func moved(header *tar.Header, name string) *tar.Header {
	renamed := *header
	renamed.Name = path.Join(name, header.Name)
	if header.Typeflag == tar.TypeLink {
		renamed.Linkname = path.Join(name, header.Linkname)
	}
	return &renamed
}

// relay writes the checked entries of an archive as one whose top entry is called name.
func relay(to io.Writer, from source, name string, hidden []string) (listing, error) {
	archive := tar.NewWriter(to)
	begin := func(header *tar.Header) (io.Writer, error) { return archive, archive.WriteHeader(moved(header, name)) }
	files, err := walker{hidden: hidden, begin: begin}.walk(from)
	if err != nil {
		return nil, err
	}
	return files, archive.Close()
}

// emptyDirectory returns the source of an archive that holds only its top.
func emptyDirectory(mode int64) source {
	return func(w io.Writer) error {
		archive := tar.NewWriter(w)
		if err := archive.WriteHeader(&tar.Header{Name: top, Typeflag: tar.TypeDir, Mode: mode, ModTime: time.Now()}); err != nil {
			return err
		}
		return archive.Close()
	}
}
