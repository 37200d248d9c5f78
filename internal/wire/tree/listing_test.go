package tree

import (
	"path"
	"path/filepath"
	"strings"
	"testing"
)

func FuzzListing(f *testing.F) {
	for _, s := range []string{"d .|d a|f1.2.3 a/b c|u x||", "d .|f ../a||", "d .|f a|f a/b||", "u .||", "d .|d .||", "d .|f ||", "d .|f a"} {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, s string) {
		listing, err := ReadListing(strings.NewReader(strings.ReplaceAll(s, "|", "\x00")))
		if err == nil && !strings.Contains(strings.ReplaceAll(s, "\x00", "|"), "||") {
			t.Fatal("a listing with no end was taken")
		}
		for dir, entries := range listing {
			for _, e := range entries {
				if !filepath.IsLocal(e.Path) || e.Path != path.Join(dir, path.Base(e.Path)) || e.Path == dir {
					t.Fatalf("%q is listed in %q", e.Path, dir)
				}
			}
		}
	})
}
