package transfer

import (
	"archive/tar"
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAHostileArchiveIsRefused(t *testing.T) {
	top := tar.Header{Name: ".", Typeflag: tar.TypeDir}
	file := func(name string) tar.Header { return tar.Header{Name: name, Typeflag: tar.TypeReg} }
	for want, entries := range map[string][]tar.Header{
		`name "../escaped"`: {top, file("../escaped")},
		`name "/escaped"`:   {top, file("/escaped")},
		`name "first"`:      {file("first")},
		"no such file":      {top, {Name: "link", Typeflag: tar.TypeSymlink, Linkname: ".."}, file("link/escaped")},
		"exists":            {top, file("twice"), file("twice")},
		"64 levels":         {top, file(strings.Repeat("a/", maxDepth) + "a")},
		"4 GiB":             {top, {Name: "large", Typeflag: tar.TypeReg, Size: maxBytes + 1}},
		"more than 4":       {top, {Name: ".git", Typeflag: tar.TypeReg, Size: maxBytes + 1}},
		"is a symlink":      {{Name: ".", Typeflag: tar.TypeSymlink, Linkname: "/"}},
	} {
		var archive bytes.Buffer
		w := tar.NewWriter(&archive)
		for _, h := range entries {
			if err := w.WriteHeader(&h); err != nil {
				t.Fatal(err)
			}
		}
		dir := t.TempDir()
		s := &staging{top: filepath.Join(dir, "top")}
		if err := s.unpack(&archive); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %s, got %v", want, err)
		}
		if _, err := os.Lstat(filepath.Join(dir, "escaped")); err == nil {
			t.Errorf("%s: a file was written outside", want)
		}
	}
}

func TestTooManyEntriesAreRefused(t *testing.T) {
	counted := tally{entries: maxEntries}
	if err := counted.count(&tar.Header{Name: "one more", Typeflag: tar.TypeDir}); err == nil {
		t.Error("it was counted")
	}
}
