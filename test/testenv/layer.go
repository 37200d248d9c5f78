package testenv

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// A Layer collects files of this machine's packages, at the paths that they have here.
type Layer struct {
	t        testing.TB
	entries  []Entry
	has      map[string]bool
	from, to string // Files below from are placed below to.
}

// NewLayer returns a layer that begins with some entries.
func NewLayer(t testing.TB, entries ...Entry) *Layer {
	return &Layer{t: t, entries: entries, has: map[string]bool{}}
}

// Copy adds a file or a tree, and follows symlinks. What is absent is skipped.
func (l *Layer) Copy(path string) {
	info, err := os.Stat(path)
	if l.has[path] || err != nil {
		return
	}
	l.has[path] = true
	if info.IsDir() {
		names, err := fs.Glob(os.DirFS(path), "*")
		Check(l.t, err)
		for _, name := range names {
			l.Copy(filepath.Join(path, name))
		}
		return
	}
	content, err := os.ReadFile(path)
	Check(l.t, err)
	l.entries = append(l.entries, File(l.place(path)[1:], string(content)))
}

func (l *Layer) place(path string) string {
	path = filepath.Clean(path)
	if rest, moved := strings.CutPrefix(path, l.from+"/"); moved {
		return l.to + "/" + rest
	}
	return path
}

var libraryPath = regexp.MustCompile(`(/\S+) \(0x`)

// Programs adds programs and the libraries that they load.
func (l *Layer) Programs(paths ...string) {
	for _, path := range paths {
		l.Copy(path)
		listed, _ := exec.Command("ldd", path).Output() // It fails for a static program.
		for _, found := range libraryPath.FindAllSubmatch(listed, -1) {
			l.Copy(string(found[1]))
		}
	}
}

// Tar returns the layer as an archive.
func (l *Layer) Tar() []byte { return Tar(l.t, l.entries...) }
