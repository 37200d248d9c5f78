package image

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/agentspec/agentspec/internal/wire/tree"

	te "github.com/agentspec/agentspec/test/testenv"
)

// unpack applies layers to a root that has a file beside it, and checks that nothing outside changed.
func unpack(t *testing.T, layers func(outside string) [][]byte) (string, error) {
	t.Helper()
	dir := te.TempDir(t)
	root, outside := filepath.Join(dir, "root"), filepath.Join(dir, "outside")
	te.Check(t, os.Mkdir(root, 0o755))
	te.WriteFile(t, outside+"/f", "mine")
	u := unpacker{root: root}
	var err error
	for _, l := range layers(outside) {
		if err == nil {
			err = u.layer(t.Context(), bytes.NewReader(l))
		}
	}
	entries, _ := os.ReadDir(dir)
	if got := te.Tree(t, outside); len(entries) != 2 || !maps.Equal(got, map[string]string{"f": "file mine"}) {
		t.Errorf("outside the root: %v %q", entries, got)
	}
	for name, content := range te.Tree(t, root) {
		if content == "file mine" {
			t.Errorf("%s is a link to a file outside", name)
		}
	}
	return root, err
}

func TestWhiteouts(t *testing.T) {
	root, err := unpack(t, func(string) [][]byte {
		return [][]byte{
			te.Tar(t, te.File("gone", "1"), te.File("linked", "1"), te.File("dir/deep/old", "1"), te.File("tree/f", "1"), te.File("was-file", "1"),
				te.File("was-dir/f", "1"), te.File(".wh.never", ""), te.File("first/.wh..wh..opq", ""), te.File("first/kept", "1")),
			te.Tar(t, te.File(".wh.gone", ""), te.HardLink(".wh.linked", ".wh.gone"), te.HardLink("empty", ".wh.gone"), te.File(".wh.tree", ""),
				te.File("dir/deep/before", "2"), te.File("dir/.wh..wh..opq", ""), te.File("dir/after", "2"),
				te.File("same", "2"), te.File(".wh.same", ""), te.Dir("was-file"), te.File("was-file/f", "2"), te.File("was-dir", "2")),
		}
	})
	te.Check(t, err)
	want := map[string]string{
		"first/kept": "exec 1", "empty": "file ", "dir/deep/before": "exec 2", "dir/after": "exec 2",
		"same": "exec 2", "was-file/f": "exec 2", "was-dir": "exec 2",
	}
	if got := te.Tree(t, root); !maps.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestHardLinksShareOneInodeUntilReplaced(t *testing.T) {
	entries := []te.Entry{te.File("bin/0", "old")}
	for i := 1; i < 300; i++ {
		entries = append(entries, te.HardLink(fmt.Sprint("bin/", i), "/bin/0"))
	}
	root, err := unpack(t, func(string) [][]byte { return [][]byte{te.Tar(t, entries...), te.Tar(t, te.File("bin/0", "new"))} })
	te.Check(t, err)
	a, _ := os.Stat(root + "/bin/1")
	b, _ := os.Stat(root + "/bin/299")
	if got := te.Tree(t, root); !os.SameFile(a, b) || got["bin/0"] != "exec new" || got["bin/299"] != "exec old" {
		t.Errorf("got %q and %q; one inode: %v", got["bin/0"], got["bin/299"], os.SameFile(a, b))
	}
}

func TestModesDevicesAndCompression(t *testing.T) {
	locked, setuid := te.Dir("locked"), te.File("locked/su", "x")
	locked.Mode, setuid.Mode = 0, 0o6111
	layer := te.Tar(t, locked, setuid, te.Entry{Header: tar.Header{Typeflag: tar.TypeChar, Name: "device", Devmajor: 1, Devminor: 1}},
		te.Symlink("lib", "/usr/lib"), te.File("lib/through", "x"))
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	_, _ = w.Write(layer)
	te.Check(t, w.Close())
	encoder, _ := zstd.NewWriter(nil)
	for _, packed := range [][]byte{layer, zipped.Bytes(), encoder.EncodeAll(layer, nil)} {
		root, err := unpack(t, func(string) [][]byte { return [][]byte{packed} })
		te.Check(t, err)
		info, err := os.Stat(root + "/locked/su")
		te.Check(t, err)
		if _, err := os.Lstat(root + "/device"); err == nil || info.Mode() != 0o511 || te.Tree(t, root)["usr/lib/through"] != "exec x" {
			t.Errorf("mode %v, device %v, tree %q", info.Mode(), err, te.Tree(t, root))
		}
	}
}

func hostileLayers(outside string) [][]te.Entry {
	return [][]te.Entry{
		{te.File("../outside/f", "x")},
		{te.File(outside+"/f", "x")},
		{te.Symlink("l", outside), te.File("l/f", "x")},
		{te.Symlink("l", "../outside"), te.File("l/new", "x")},
		{te.Symlink("l", outside+"/f"), te.File("l", "x")},
		{te.HardLink("h", "../outside/f")},
		{te.HardLink("h", outside+"/f")},
		{te.Symlink("l", outside), te.HardLink("h", "l/f")},
		{te.Symlink("l", outside+"/f"), te.HardLink("h", "l")},
		{te.Symlink("l", outside), te.File("l/.wh.f", "")},
		{te.Symlink("l", outside), te.File("l/.wh..wh..opq", "")},
		{te.File(".wh...", "")},
		{te.Symlink(".", outside), te.File("f", "x")},
	}
}

func TestNoEntryReachesOutside(t *testing.T) {
	for i := range hostileLayers("") {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			_, _ = unpack(t, func(outside string) [][]byte { return [][]byte{te.Tar(t, hostileLayers(outside)[i]...)} })
		})
	}
}

func FuzzLayer(f *testing.F) {
	for _, entries := range hostileLayers("../outside") {
		f.Add(te.Tar(f, entries...))
	}
	f.Fuzz(func(t *testing.T, layer []byte) {
		_, _ = unpack(t, func(string) [][]byte { return [][]byte{layer} })
	})
}

func TestNamesThatDifferInCaseSurviveACaseInsensitiveDisk(t *testing.T) {
	u, back := unpacker{root: te.TempDir(t), markCase: true}, te.TempDir(t)
	te.Check(t, u.layer(t.Context(), bytes.NewReader(te.Tar(t, te.File("Lib/x", "1"), te.File("lib/x", "2"), te.Symlink("l", "Lib/x"), te.HardLink("H", "Lib/x")))))
	folded := map[string]bool{}
	for name := range te.Tree(t, u.root) {
		folded[strings.ToLower(name)] = true
	}
	var packed bytes.Buffer
	a := tree.Archive{Writer: tar.NewWriter(&packed), Unmark: true}
	te.Check(t, errors.Join(a.AddTree(u.root, "."), a.Close(), tree.Unpack(&packed, back, false)))
	if got := te.Tree(t, back); len(folded) != 4 || !maps.Equal(got, map[string]string{"Lib/x": "exec 1", "lib/x": "exec 2", "l": "link Lib/x", "H": "exec 1"}) {
		t.Errorf("on the disk %v, and for an engine %q", folded, got)
	}
}
