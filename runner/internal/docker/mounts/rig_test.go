package mounts

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/test/testenv"
)

// A disk stands in for a guest's files. It guards nothing, so that whatever it is asked to do shows.
type disk struct {
	files  map[string]testenv.Entry
	forged []byte // If this is set, Pack gives it in place of the truth.
	asked  []string
}

// clock is the time of the latest write. Each is a second after the one before.
var clock = time.Unix(1e9, 0)

// newDisk takes files as put does.
func newDisk(files ...string) *disk {
	d := &disk{files: map[string]testenv.Entry{}}
	d.put(files...)
	return d
}

// put writes each of "/dir/", "/file=content" and "/link->target", in place of what was there.
func (d *disk) put(files ...string) {
	for _, text := range files {
		e := testenv.Dir(path.Clean(text))
		if name, content, ok := strings.Cut(text, "="); ok {
			e = testenv.File(name, content)
		} else if name, target, ok := strings.Cut(text, "->"); ok {
			e = testenv.Symlink(name, target)
		}
		clock = clock.Add(time.Second)
		e.ModTime = clock
		d.remove(e.Name)
		d.add(e)
	}
}

func (d *disk) add(e testenv.Entry) {
	if _, ok := d.files[path.Dir(e.Name)]; !ok && e.Name != "/" {
		d.add(testenv.Dir(path.Dir(e.Name)))
	}
	d.files[e.Name] = e
}

func (d *disk) remove(name string) {
	maps.DeleteFunc(d.files, func(file string, _ testenv.Entry) bool { return fsutil.Within(file, name) })
}

// String lists the files and the symlinks, as put takes them.
func (d *disk) String() string {
	var all []string
	for _, name := range slices.Sorted(maps.Keys(d.files)) {
		switch e := d.files[name]; e.Typeflag {
		case tar.TypeDir:
		case tar.TypeSymlink:
			all = append(all, name+"->"+e.Linkname)
		default:
			all = append(all, name+"="+e.Content)
		}
	}
	return strings.Join(all, " ")
}

func (d *disk) holds(t *testing.T, want string) {
	t.Helper()
	if got := d.String(); got != want {
		t.Errorf("got the files  %s\nwant           %s", got, want)
	}
}

func (d *disk) Stat(_ context.Context, name string) (FileInfo, error) {
	d.asked = append(d.asked, name)
	e, ok := d.files[name]
	if !ok {
		return FileInfo{}, fs.ErrNotExist
	}
	return FileInfo{Mode: e.FileInfo().Mode(), Link: e.Linkname}, nil
}

func (d *disk) Pack(_ context.Context, from, name string, w io.Writer) error {
	if d.forged != nil {
		_, err := w.Write(d.forged)
		return err
	}
	if _, ok := d.files[from]; !ok {
		return fs.ErrNotExist
	}
	archive := tar.NewWriter(w)
	for _, file := range slices.Sorted(maps.Keys(d.files)) {
		if !fsutil.Within(file, from) {
			continue
		}
		e := d.files[file]
		e.Name = name + file[len(from):]
		if err := archive.WriteHeader(&e.Header); err != nil {
			return err
		}
		if _, err := io.WriteString(archive, e.Content); err != nil {
			return err
		}
	}
	return archive.Close()
}

func (d *disk) Unpack(_ context.Context, dir string, r io.Reader) error {
	if _, ok := d.files[dir]; !ok {
		d.add(testenv.Dir(dir))
	}
	archive := tar.NewReader(r)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		content, err := io.ReadAll(archive)
		if err != nil {
			return err
		}
		e := testenv.Entry{Header: *header, Content: string(content)}
		if header.Typeflag == tar.TypeLink {
			e = d.files[path.Join(dir, header.Linkname)]
		}
		e.Name = path.Join(dir, header.Name)
		if d.files[e.Name].Typeflag == tar.TypeDir && e.Typeflag != tar.TypeDir {
			return errors.New("a directory is in its place")
		}
		d.add(e)
	}
}

func (d *disk) Remove(_ context.Context, name string) error {
	d.remove(name)
	return nil
}

// A rig is a store, and an agent whose workspace is /work.
type rig struct {
	*Store
	t     *testing.T
	agent *disk
}

func newRig(t *testing.T, files ...string) rig {
	r := rig{Store: NewStore(t.TempDir()), t: t, agent: newDisk(files...)}
	t.Cleanup(r.Close)
	return r
}

func (r rig) attach(list ...Mount) (*Set, []string, error) {
	return r.Attach(r.t.Context(), Workspace{Path: "/work", Files: r.agent}, list)
}

// start puts mounts in a container.
func (r rig) start(container *disk, list ...Mount) *Set {
	r.t.Helper()
	set, _, err := r.attach(list...)
	testenv.Check(r.t, err)
	testenv.Check(r.t, set.CopyIn(r.t.Context(), container))
	return set
}

func bind(source, target string) Mount { return Mount{Kind: Bind, Source: source, Target: target} }
func named(name, target string) Mount  { return Mount{Kind: Volume, Source: name, Target: target} }

func fails(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want an error with %q", err, words)
	}
}
