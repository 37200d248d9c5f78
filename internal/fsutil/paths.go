// Package fsutil holds the file operations that several packages need.
package fsutil

import (
	"os"
	"path/filepath"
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
