package fsutil

import (
	"os"
	"path/filepath"
	"testing"
)

// Symlinks stand in for a Mac's other spellings and firmlinks: Inside resolves none, and stat sees through both.
func TestInsideKnowsADirectoryByAnyName(t *testing.T) {
	top := RealPath(t.TempDir())
	at := func(name string) string { return filepath.Join(top, name) }
	for _, dir := range []string{"Users/me/code", "Users/other", "System/Data" + top} {
		if err := os.MkdirAll(at(dir), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	for _, link := range []string{"users", "System/Data" + at("Users")} {
		if err := os.Symlink(at("Users"), at(link)); err != nil {
			t.Fatal(err)
		}
	}
	defer func(was string) { dataVolume = was }(dataVolume)
	dataVolume = at("System/Data")
	for _, c := range []struct {
		path, dir string
		want      bool
	}{
		{"Users/me", "users/me", true},
		{"users/me/code", "Users/me", true},
		{"Users/me", "System/Data", true},
		{"Users/me", "System", true},
		{"users/me/.GNUPG/key", "Users/me/.gnupg", true}, // which does not exist yet
		{"users/me/code", "Users/me/.gnupg", false},
		{"users/other", "Users/me", false},
		{"Users", "users/me", false},
	} {
		if got := Inside(at(c.path), at(c.dir)); got != c.want {
			t.Errorf("%s inside %s: got %v", c.path, c.dir, got)
		}
	}
}
