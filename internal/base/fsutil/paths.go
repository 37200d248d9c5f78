// Package fsutil holds the file operations that several packages need.
package fsutil

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

// Within reports whether path is dir or lies below it. Both must be clean,
// and both absolute or both relative.
func Within(path, dir string) bool {
	return dir != "" && (path == dir || strings.HasPrefix(path, strings.TrimSuffix(dir, "/")+"/"))
}

// RealPath makes path absolute and resolves the symlinks in as much of it as exists.
func RealPath(path string) string {
	if abs, err := filepath.Abs(path); err == nil {
		path = abs
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	parent := filepath.Dir(path)
	if parent == path {
		return path
	}
	return filepath.Join(RealPath(parent), filepath.Base(path))
}

// Existing returns dir, or else the nearest directory above it that exists.
func Existing(dir string) string {
	if info, err := os.Stat(dir); (err != nil || !info.IsDir()) && dir != filepath.Dir(dir) {
		return Existing(filepath.Dir(dir))
	}
	return dir
}

var globQuoter = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`)

// QuoteGlob returns a pattern that matches only path.
func QuoteGlob(path string) string { return globQuoter.Replace(path) }

// WithShortPath calls use with another path for dir, since the path of a socket may have only about 100 bytes.
func WithShortPath(dir string, use func(short string) error) error {
	if len(dir) < 80 {
		return use(dir)
	}
	if runtime.GOOS == "linux" {
		f, err := os.Open(dir)
		if err != nil {
			return err
		}
		defer f.Close()
		return use(fmt.Sprint("/proc/self/fd/", f.Fd()))
	}
	link := "/tmp/agentspec-" + rand.Text()
	if err := os.Symlink(dir, link); err != nil {
		return err
	}
	defer os.RemoveAll(link)
	return use(link)
}

// Overlap reports whether either path is [Within] the other.
func Overlap(a, b string) bool { return Within(a, b) || Within(b, a) }
