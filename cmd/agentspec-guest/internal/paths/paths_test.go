package paths

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/agentspec/agentspec/internal/base/fsutil"
)

// A site is a tree, and beside it a directory that nothing may read or change. Symlinks lead from the one to the other.
type site struct {
	*Tree
	t       testing.TB
	outside string
}

func newSite(t testing.TB) site {
	base := fsutil.RealPath(t.TempDir())
	top := base + "/work"
	s := site{t: t, outside: base + "/work-outside"}
	s.check(os.MkdirAll(top+"/sub", 0o755))
	s.check(os.Mkdir(s.outside, 0o755))
	s.check(os.WriteFile(s.outside+"/secret", []byte("private"), 0o600))
	s.check(os.WriteFile(top+"/sub/file", []byte("old"), 0o644))
	s.check(os.Symlink(s.outside, top+"/absolute"))
	s.check(os.Symlink("../../work-outside", top+"/sub/relative"))
	s.check(os.Symlink(s.outside+"/secret", top+"/to-secret"))
	s.check(os.Symlink("loop", top+"/loop"))
	tree, err := Open(top)
	s.check(err)
	s.Tree = tree
	t.Cleanup(func() {
		tree.Close()
		s.check(fsutil.RemoveAll(base))
	})
	return s
}

func (s site) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s site) read(name string) string {
	s.t.Helper()
	data, err := os.ReadFile(filepath.Join(s.top, name))
	s.check(err)
	return string(data)
}

func (s site) wantOutsideUntouched() {
	s.t.Helper()
	beside, _ := filepath.Glob(filepath.Dir(s.top) + "/*")
	within, _ := filepath.Glob(s.outside + "/*")
	if len(beside) != 2 || len(within) != 1 {
		s.t.Fatalf("outside the tree are %v and %v", beside, within)
	}
	info, err := os.Lstat(s.outside + "/secret")
	s.check(err)
	if info.Mode() != 0o600 || info.Sys().(*syscall.Stat_t).Nlink != 1 || s.read("../work-outside/secret") != "private" {
		s.t.Fatal("the file outside the tree was changed or linked")
	}
}

func file(name string) tar.Header { return tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: 0o644} }
func dir(name string) tar.Header  { return tar.Header{Typeflag: tar.TypeDir, Name: name, Mode: 0o755} }

func symlink(name, target string) tar.Header {
	return tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target}
}

func hardLink(name, target string) tar.Header {
	return tar.Header{Typeflag: tar.TypeLink, Name: name, Linkname: target}
}

// archive gives each regular file the content "new". It leaves out an entry that tar cannot hold.
func archive(entries ...tar.Header) *bytes.Buffer {
	var b bytes.Buffer
	w := tar.NewWriter(&b)
	for _, h := range entries {
		if h.Typeflag == tar.TypeReg {
			h.Size = 3
		}
		if w.WriteHeader(&h) == nil && h.Size > 0 {
			_, _ = io.WriteString(w, "new")
		}
	}
	w.Close()
	return &b
}

// packed returns a line for each entry of a path's archive.
func (s site) packed(name, top string) (lines []string) {
	s.t.Helper()
	var b bytes.Buffer
	s.check(s.Pack(name, top, &b))
	for r := tar.NewReader(&b); ; {
		h, err := r.Next()
		if errors.Is(err, io.EOF) {
			return lines
		}
		s.check(err)
		content, err := io.ReadAll(r)
		s.check(err)
		lines = append(lines, strings.TrimSpace(fmt.Sprintf("%s %s%s", h.Name, h.Linkname, content)))
	}
}

func TestPathsThatLeadOutAreRefused(t *testing.T) {
	s := newSite(t)
	for _, name := range []string{
		filepath.Dir(s.top), s.outside, s.outside + "/secret", s.top + "/..", s.top + "/../work-outside/secret", s.top + "/absolute/", s.top + "/absolute/.",
		s.top + "/absolute/secret", s.top + "/sub/relative/secret", s.top + "/absolute/missing/new", s.top + "/loop/x", s.top + "/a\x00b",
	} {
		var b bytes.Buffer
		_, statErr := s.Stat(name)
		for verb, err := range map[string]error{
			"Stat": statErr, "Pack": s.Pack(name, "top", &b), "Unpack": s.Unpack(name, archive(file("secret"))), "Remove": s.Remove(name),
		} {
			if err == nil || IsMissing(err) {
				t.Errorf("%s(%q) returned %v", verb, name, err)
			}
		}
		if b.Len() > 0 {
			t.Errorf("Pack(%q) wrote %d bytes", name, b.Len())
		}
		s.wantOutsideUntouched()
	}
}

func TestArchivesThatLeadOutAreRefused(t *testing.T) {
	for name, entries := range map[string][]tar.Header{
		"dot-dot":                       {file("../../work-outside/secret")},
		"dot-dot after a slash":         {file("/../../work-outside/new")},
		"a sibling within the tree":     {file("../new")},
		"a symlink that was there":      {file("relative/secret")},
		"a symlink of its own":          {symlink("own", "../../work-outside"), file("own/secret")},
		"a directory through a symlink": {symlink("own", "../.."), dir("own/new")},
		"a chain of symlinks":           {symlink("a", "."), symlink("b", "a/.."), file("b/new")},
		"a hard link":                   {hardLink("own", "../../work-outside/secret")},
		"a hard link through a symlink": {hardLink("own", "relative/secret")},
		"a symlink over a directory":    {dir("own"), symlink("own", "../../work-outside")},
		"a file over the top":           {file(".")},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			if err := s.Unpack(s.top+"/sub", archive(entries...)); err == nil {
				t.Error("it was unpacked")
			}
			s.wantOutsideUntouched()
		})
	}
}

func TestASymlinkAtTheEndIsNotFollowed(t *testing.T) {
	s := newSite(t)
	link := s.top + "/to-secret"
	info, err := s.Stat(link)
	if err != nil || info.Mode.Type() != fs.ModeSymlink || info.Link != s.outside+"/secret" {
		t.Errorf("Stat returned %+v, %v", info, err)
	}
	if got := s.packed(link, "top"); !slices.Equal(got, []string{"top " + s.outside + "/secret"}) {
		t.Errorf("Pack wrote %q", got)
	}
	s.check(s.Unpack(s.top, archive(file("to-secret"), dir("absolute"), file("absolute/secret"))))
	if got := s.read("to-secret") + s.read("absolute/secret"); got != "newnew" {
		t.Errorf("the files in the symlinks' places hold %q", got)
	}
	s.check(s.Remove(s.top + "/sub"))
	if _, err := s.Stat(s.top + "/sub"); !IsMissing(err) {
		t.Errorf("after Remove, Stat returned %v", err)
	}
	s.wantOutsideUntouched()
}

func TestSpecialFilesAndBitsAreLeftOut(t *testing.T) {
	s := newSite(t)
	s.check(s.Unpack(s.top+"/made", archive(
		tar.Header{Typeflag: tar.TypeChar, Name: "device", Mode: 0o666}, tar.Header{Typeflag: tar.TypeFifo, Name: "pipe", Mode: 0o666},
		tar.Header{Typeflag: tar.TypeReg, Name: "program", Mode: 0o6755},
	)))
	if info, err := s.Stat(s.top + "/made/program"); err != nil || info.Mode != 0o755 {
		t.Errorf("a set-user-id file became %v, %v", info.Mode, err)
	}
	if made, _ := os.ReadDir(s.top + "/made"); len(made) != 1 {
		t.Errorf("the archive made %v", made)
	}
	s.check(syscall.Mkfifo(s.top+"/made/pipe", 0o600))
	if got := s.packed(s.top+"/made", "."); !slices.Equal(got, []string{"./", "./program new"}) {
		t.Errorf("Pack wrote %q", got)
	}
}

func TestAnArchiveThatIsCutShortCostsNoFile(t *testing.T) {
	s := newSite(t)
	const header = 512
	if err := s.Unpack(s.top+"/sub", io.LimitReader(archive(file("file")), header+1)); err == nil {
		t.Error("it was unpacked")
	}
	if got := s.packed(s.top+"/sub", "sub"); !slices.Equal(got, []string{"sub/", "sub/file old", "sub/relative ../../work-outside"}) {
		t.Errorf("the directory holds %q", got)
	}
}

func TestModesAreNoObstacle(t *testing.T) {
	s := newSite(t)
	locked := s.top + "/locked"
	s.check(s.Unpack(s.top, archive(tar.Header{Typeflag: tar.TypeDir, Name: "locked"}, tar.Header{Typeflag: tar.TypeReg, Name: "locked/file"})))
	if got := s.packed(locked, "top"); !slices.Equal(got, []string{"top/", "top/file new"}) {
		t.Errorf("Pack wrote %q", got)
	}
	if info, err := s.Stat(locked); err != nil || info.Mode != fs.ModeDir {
		t.Errorf("Pack left the mode %v, %v", info.Mode, err)
	}
	s.check(s.Remove(locked))
	if s.Remove(s.top) == nil {
		t.Error("the tree itself was removed")
	}
}

// This only resolves paths, since the whole tree is this machine's.
func TestTheSandboxItselfIsNoPartOfAWholeTree(t *testing.T) {
	s := newSite(t)
	whole := &Tree{top: "/"}
	for _, system := range systemDirs {
		link := s.top + "/to-" + filepath.Base(system)
		s.check(os.Symlink(system, link))
		for _, name := range []string{system, system + "/missing", link + "/missing"} {
			if at, err := whole.locate(name); err == nil {
				t.Errorf("%s leads to %s", name, at)
			}
		}
	}
	if at, err := whole.locate(s.top + "/absolute/secret"); err != nil || "/"+at != s.outside+"/secret" {
		t.Errorf("an ordinary symlink leads to %s, %v", at, err)
	}
}

func FuzzUnpack(f *testing.F) {
	f.Add("a", "../../work-outside", "a/secret", "relative/secret")
	f.Add("a/b", "..", "a/b/../new", "a/b")
	f.Add("a", "/", "/a", "../to-secret")
	f.Fuzz(func(t *testing.T, link, target, name, source string) {
		// Were a guard broken, no input should write beyond the test's own directory.
		all := strings.Join([]string{link, target, name, source}, " ")
		if strings.Count(all, "..") > 2 {
			t.Skip()
		}
		s := newSite(t)
		if filepath.IsAbs(target) {
			target = s.outside + target
		}
		for _, last := range []tar.Header{file(name), dir(name), hardLink(name, source)} {
			_ = s.Unpack(s.top+"/sub", archive(symlink(link, target), last)) // Only what it did counts.
			s.wantOutsideUntouched()
		}
	})
}
