package workspace

import (
	"archive/tar"
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/base/treepath"
	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/internal/wire/tree"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// A Guest carries out an order, and returns the stream that belongs to it.
type Guest = func(channel.FileOrder) (io.ReadWriteCloser, error)

// A Stream gives the copy to a sandbox that cannot see it, and at each transfer
// brings the copy up to what the sandbox has. So a streamed run is recorded like any other.
//
// Only a complete listing deletes anything, and a transfer that is cut short changes nothing.
type Stream struct {
	Baseline *Baseline // For a directory that is no workspace, it is what [Plain] returns.
	At       string    // At is the directory in the sandbox.
	Dir      string    // Dir is the copy on the host.
	Store    store.Store

	Left Result // Left lists what the last transfer did not fetch.

	known     map[string]tree.Entry // The copy holds these entries.
	fetched   map[string]bool
	skip      []string
	foldsCase bool // The copy's disk ignores case.
}

// Plain stands for the baseline of a directory that is no workspace: it ignores nothing, and leaves out only some paths.
func Plain(without []string) *Baseline {
	return &Baseline{Rules: []Rules{{}}, Mounted: without, manifest: &manifest{}}
}

// Send fills the sandbox.
func (s *Stream) Send(ctx context.Context, guest Guest) error {
	if err := send(guest, s.Dir, channel.FileOrder{Put: s.At}); err != nil {
		return fmt.Errorf("cannot send %s: %w", s.At, err)
	}
	s.skip = s.Baseline.Mounted
	s.fetched = map[string]bool{}
	s.foldsCase = fsutil.FoldsCase(s.Dir)
	entries, err := s.list(ctx, guest, false)
	s.known = map[string]tree.Entry{}
	for _, e := range entries {
		s.known[e.Path] = e
	}
	return err
}

// SendCopy puts a file or a tree of the host in the sandbox, for good.
func SendCopy(guest Guest, source, at string, readOnly bool) error {
	if err := send(guest, source, channel.FileOrder{Put: at, ReadOnly: readOnly}); err != nil {
		return fmt.Errorf("cannot send %s: %w", source, err)
	}
	return nil
}

func send(guest Guest, source string, order channel.FileOrder) error {
	return SendArchive(guest, order, func(w io.Writer) error {
		archive := tree.Archive{Writer: tar.NewWriter(w)}
		err := archive.AddTree(source, ".")
		return errors.Join(err, archive.Close())
	})
}

// SendArchive carries out an order that an archive follows.
func SendArchive(guest Guest, order channel.FileOrder, write func(io.Writer) error) error {
	stream, err := guest(order)
	if err != nil {
		return err
	}
	defer stream.Close()
	buffered := bufio.NewWriterSize(stream, 64<<10)
	err = write(buffered)
	if err == nil {
		err = buffered.Flush()
	}
	// A guest that fails hangs up, and has said why.
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if reply, _ := io.ReadAll(io.LimitReader(stream, 500)); string(reply) != channel.Done {
		return fmt.Errorf("the sandbox did not take it: %s", reply)
	}
	return nil
}

// list returns what the sandbox has and the baseline's rules do not ignore, each directory before its content.
func (s *Stream) list(ctx context.Context, guest Guest, final bool) ([]tree.Entry, error) {
	stream, err := guest(channel.FileOrder{List: s.At, Skip: s.skip, Final: final})
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	listing, err := tree.ReadListing(stream)
	if err != nil {
		return nil, err
	}
	sc := s.Baseline.newScan(s.Store)
	defer sc.close()
	var entries []tree.Entry
	for queue := []string{"."}; len(queue) > 0; queue = queue[1:] {
		byName := map[string]tree.Entry{}
		prefix := strings.TrimPrefix(queue[0]+"/", "./")
		var kept, fresh []string
		for _, e := range listing[queue[0]] {
			name := e.Path
			if e.Kind == tree.Dir || e.Kind == tree.Unread {
				name += "/"
			}
			old, known := s.known[e.Path]
			byName[name] = e
			unfiltered := fsutil.Within(e.Path, ".git") || s.Baseline.Commit == ""
			switch {
			case len(e.Path) > maxPathBytes:
				return nil, fmt.Errorf("a path is longer than %d bytes: %s", maxPathBytes, text.Clip(e.Path, 80))
			case slices.Contains(s.Baseline.Mounted, e.Path):
			case unfiltered && e.Kind != tree.Special, known && old.Kind == e.Kind, s.known == nil:
				kept = append(kept, name)
			case treepath.IsGitDir(path.Base(e.Path)) || e.Kind == tree.Special:
				sc.result.Special = append(sc.result.Special, e.Path)
			case sc.has(name), e.Kind == tree.File && path.Base(name) == ignoreFile: // Ignored or not, its rules hold.
				kept = append(kept, name)
			default:
				fresh = append(fresh, name)
			}
		}
		fresh, err = sc.unignored(ctx, prefix, fresh)
		if err != nil {
			return nil, err
		}
		taken := map[string]bool{}
		for _, name := range append(kept, fresh...) {
			entry := byName[name]
			if s.foldsCase {
				folded := fsutil.Fold(entry.Path)
				if taken[folded] {
					sc.result.Special = append(sc.result.Special, name)
					continue
				}
				taken[folded] = true
			}
			entries = append(entries, entry)
			if entry.Kind == tree.Dir {
				queue = append(queue, entry.Path)
			}
		}
		if len(entries) > 2*maxFiles {
			return nil, fmt.Errorf("the workspace has more than %d files and directories", 2*maxFiles)
		}
	}
	s.Left = sc.result
	s.skip = slices.Clone(s.Baseline.Mounted)
	for _, name := range sc.result.Ignored {
		if dir, ok := strings.CutSuffix(name, "/"); ok {
			s.skip = append(s.skip, dir)
		}
	}
	return entries, nil
}

// Transfer brings the copy up to date. final says that the command has ended.
func (s *Stream) Transfer(ctx context.Context, guest Guest, final bool) error {
	entries, err := s.list(ctx, guest, final)
	if err != nil {
		return err
	}
	wanted := map[string]bool{}
	for _, e := range entries {
		// A write through a mapping of a page that is already dirty changes no stamp, so the final transfer
		// fetches again every file that has ever changed.
		if e.Kind == tree.File && (e.Stamp == "" || s.known[e.Path] != e || final && s.fetched[e.Path]) {
			wanted[e.Path] = true
		}
	}
	incoming := s.Dir + ".incoming"
	defer os.RemoveAll(incoming)
	staged, err := fetch(guest, s.At, wanted, incoming)
	if err != nil {
		return err
	}
	if err := s.commit(entries, staged); err != nil {
		return err
	}
	for _, e := range entries {
		if final && (e.Kind == tree.Unread || wanted[e.Path] && staged[e.Path] == "") {
			return fmt.Errorf("the sandbox cannot read %s", text.Name(e.Path))
		}
	}
	return nil
}

// fetch stores the wanted files in dir, under names of its own, and returns where each is.
func fetch(guest Guest, from string, wanted map[string]bool, dir string) (map[string]string, error) {
	staged := map[string]string{}
	if len(wanted) == 0 {
		return staged, nil
	}
	stream, err := guest(channel.FileOrder{From: from, Get: slices.Sorted(maps.Keys(wanted))})
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	var total int64
	archive := tar.NewReader(bufio.NewReaderSize(stream, 64<<10))
	for n := range 2*len(wanted) + 1 {
		h, err := archive.Next()
		if err != nil {
			return nil, fmt.Errorf("the changed files were cut short: %w", err)
		}
		file := filepath.Join(dir, strconv.Itoa(n))
		total += min(h.Size, maxChangedBytes+1)
		switch {
		case h.Typeflag == tree.End:
			return staged, nil
		case !wanted[h.Name]:
			return nil, fmt.Errorf("the sandbox sent %.100q unasked", h.Name)
		case total > maxChangedBytes:
			return nil, fmt.Errorf("with %s, the changed files hold more than %d GiB", text.Name(h.Name), maxChangedBytes>>30)
		case h.Typeflag == tar.TypeSymlink:
			err = os.Symlink(h.Linkname, file)
		case h.Typeflag == tar.TypeReg:
			err = fsutil.Create(file, archive, fs.FileMode(h.Mode)&0o777|0o600)
		default:
			file = ""
		}
		if err != nil {
			return nil, err
		}
		staged[h.Name] = file
	}
	return nil, errors.New("the sandbox sent more files than were asked for")
}

// commit goes down from the top, and makes each directory a real one before it writes within it. So no symlink is followed.
func (s *Stream) commit(entries []tree.Entry, staged map[string]string) error {
	kinds := map[string]tree.Kind{".": tree.Dir}
	for _, e := range entries {
		if kinds[e.Path] != 0 {
			return fmt.Errorf("the sandbox listed %.100q twice", e.Path)
		}
		kinds[e.Path] = e.Kind
	}
	// On a disk that ignores case, a later entry could put a symlink in a directory's place.
	// An os.Root keeps it from leading out.
	root, err := os.OpenRoot(s.Dir)
	if err != nil {
		return err
	}
	defer root.Close()
	gone := map[string]bool{} // These directories are gone, with all that they held.
	for _, e := range entries {
		if e.Kind != tree.Dir && staged[e.Path] == "" {
			continue
		}
		info, err := root.Lstat(e.Path)
		isDir := e.Kind == tree.Dir
		exists := err == nil
		if exists && info.IsDir() != isDir {
			gone[e.Path] = true
			_ = root.RemoveAll(e.Path) // If anything is left, putting the entry in its place fails.
			exists = false
		}
		if !isDir {
			s.fetched[e.Path] = true
			err = moveInto(root, staged[e.Path], e.Path)
		} else if !exists {
			err = root.Mkdir(e.Path, 0o755)
		}
		if err != nil {
			return err
		}
		s.known[e.Path] = e
	}
	for _, p := range slices.Sorted(maps.Keys(s.known)) {
		if gone[path.Dir(p)] && kinds[p] == 0 {
			gone[p] = true
			delete(s.known, p)
		} else if kinds[p] == 0 && kinds[path.Dir(p)] == tree.Dir {
			gone[p] = true
			delete(s.known, p)
			if err := root.RemoveAll(p); err != nil {
				return err
			}
		}
	}
	return nil
}

func moveInto(root *os.Root, from, to string) error {
	dir, err := root.Open(path.Dir(to))
	if err != nil {
		return err
	}
	defer dir.Close()
	return unix.Renameat(unix.AT_FDCWD, from, int(dir.Fd()), path.Base(to))
}
