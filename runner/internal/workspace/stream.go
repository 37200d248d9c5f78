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
	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/internal/wire/tree"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// A Guest carries out an order, and returns the stream that belongs to it.
type Guest = func(channel.FileOrder) (io.ReadWriteCloser, error)

// A Stream gives the copy to a sandbox that cannot see it, and at each checkpoint
// brings the copy up to what the sandbox has. So a streamed run is recorded like any other.
//
// Only a complete listing deletes anything, and a checkpoint that is cut short changes nothing.
type Stream struct {
	Baseline *Baseline // or what [Plain] returns
	At       string    // in the sandbox
	Dir      string    // the copy
	Store    store.Store

	Left Result // what the last checkpoint left in the sandbox

	known     map[string]tree.Entry // what the copy holds
	fetched   map[string]bool
	skip      []string
	foldsCase bool // the copy's disk does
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
	s.skip, s.fetched, s.foldsCase = s.Baseline.Mounted, map[string]bool{}, fsutil.FoldsCase(s.Dir)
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
		return errors.Join(archive.AddTree(source, "."), archive.Close())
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
		byName, prefix := map[string]tree.Entry{}, strings.TrimPrefix(queue[0]+"/", "./")
		var kept, fresh []string
		for _, e := range listing[queue[0]] {
			name := e.Path
			if e.Kind == tree.Dir || e.Kind == tree.Unread {
				name += "/"
			}
			old, known := s.known[e.Path]
			switch byName[name] = e; {
			case len(e.Path) > maxPathBytes:
				return nil, fmt.Errorf("a path is longer than %d bytes: %s", maxPathBytes, text.Clip(e.Path, 80))
			case slices.Contains(s.Baseline.Mounted, e.Path):
			case (fsutil.Within(e.Path, ".git") || s.Baseline.Commit == "") && e.Kind != tree.Special, known && old.Kind == e.Kind, s.known == nil:
				kept = append(kept, name)
			case store.IsGitDir(path.Base(e.Path)) || e.Kind == tree.Special:
				sc.result.Special = append(sc.result.Special, e.Path)
			case sc.has(name):
				kept = append(kept, name)
			default:
				fresh = append(fresh, name)
			}
		}
		if fresh, err = sc.unignored(ctx, prefix, fresh); err != nil {
			return nil, err
		}
		spelled := map[string]bool{}
		for _, name := range append(kept, fresh...) {
			if folded := fsutil.Fold(byName[name].Path); s.foldsCase {
				if spelled[folded] {
					sc.result.Special = append(sc.result.Special, name)
					continue
				}
				spelled[folded] = true
			}
			if entries = append(entries, byName[name]); byName[name].Kind == tree.Dir {
				queue = append(queue, byName[name].Path)
			}
		}
		if len(entries) > 2*maxFiles {
			return nil, fmt.Errorf("the workspace has more than %d files and directories", 2*maxFiles)
		}
	}
	s.Left, s.skip = sc.result, slices.Clone(s.Baseline.Mounted)
	for _, name := range sc.result.Ignored {
		if dir, ok := strings.CutSuffix(name, "/"); ok {
			s.skip = append(s.skip, dir)
		}
	}
	return entries, nil
}

// Checkpoint brings the copy up to date. final says that the command has ended.
func (s *Stream) Checkpoint(ctx context.Context, guest Guest, final bool) error {
	entries, err := s.list(ctx, guest, final)
	if err != nil {
		return err
	}
	wanted := map[string]bool{}
	for _, e := range entries {
		// A write through a mapping of a page that is already dirty changes no stamp, so the last checkpoint trusts none that it has seen move.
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
	for archive, n := tar.NewReader(bufio.NewReaderSize(stream, 64<<10)), 0; n <= 2*len(wanted); n++ {
		h, err := archive.Next()
		if err != nil {
			return nil, fmt.Errorf("the changed files were cut short: %w", err)
		}
		file := filepath.Join(dir, strconv.Itoa(n))
		switch total += min(h.Size, maxChangedBytes+1); {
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
		if staged[h.Name] = file; err != nil {
			return nil, err
		}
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
	root, err := os.OpenRoot(s.Dir) // where two spellings are one name, a later entry could put a symlink in a directory's place
	if err != nil {
		return err
	}
	defer root.Close()
	forget := map[string]bool{} // directories that are gone, with all that they held
	for _, e := range entries {
		if e.Kind != tree.Dir && staged[e.Path] == "" {
			continue
		}
		info, err := root.Lstat(e.Path)
		if err == nil && info.IsDir() != (e.Kind == tree.Dir) {
			forget[e.Path], err = true, errors.Join(root.RemoveAll(e.Path), fs.ErrNotExist)
		}
		if e.Kind != tree.Dir {
			err, s.fetched[e.Path] = moveInto(root, staged[e.Path], e.Path), true
		} else if err != nil {
			err = root.Mkdir(e.Path, 0o755)
		}
		if err != nil {
			return err
		}
		s.known[e.Path] = e
	}
	for _, p := range slices.Sorted(maps.Keys(s.known)) {
		if forget[path.Dir(p)] && kinds[p] == 0 {
			forget[p] = true
			delete(s.known, p)
		} else if kinds[p] == 0 && kinds[path.Dir(p)] == tree.Dir {
			forget[p] = true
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
