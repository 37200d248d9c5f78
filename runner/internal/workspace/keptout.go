package workspace

import (
	"io/fs"
	"os"
	"path"
	"strings"
)

// maxCounted is how many kept-out files and directories a scan looks at, only to say how many there are.
const maxCounted = 50_000

// A KeptOut is a new path that only a new ignore rule keeps out of the changes.
type KeptOut struct {
	Path   string // The path of a directory ends in a slash.
	By     string // By is the path of the ignore file.
	NewDir bool   // The baseline lacks the directory of that file.
	Files  int    // Files counts what is at or below Path.
	More   bool   // The count was cut short.
}

// keepOut notes k, which is an entry of dir, unless it holds no file.
func (sc *scan) keepOut(dir *os.Root, k KeptOut) {
	if strings.HasSuffix(k.Path, "/") {
		sc.count(dir, path.Base(k.Path), len(k.Path), &k)
	} else {
		k.Files = 1
	}
	if k.Files > 0 || k.More {
		sc.result.KeptOut = append(sc.result.KeptOut, k)
	}
}

// count adds to k the files in a directory of parent, whose path has pathBytes.
func (sc *scan) count(parent *os.Root, name string, pathBytes int, k *KeptOut) {
	if sc.counted >= maxCounted || pathBytes > maxPathBytes {
		k.More = true
		return
	}
	dir, err := parent.OpenRoot(name)
	if err != nil {
		k.More = true
		return
	}
	defer dir.Close()
	entries := someEntries(dir, maxCounted-sc.counted)
	sc.counted += len(entries)
	k.More = k.More || sc.counted >= maxCounted
	for _, e := range entries {
		if e.IsDir() {
			sc.count(dir, e.Name(), pathBytes+len(e.Name())+1, k)
		} else {
			k.Files++
		}
	}
}

// someEntries returns at most limit entries of dir, and none if it cannot be read.
func someEntries(dir *os.Root, limit int) []fs.DirEntry {
	f, err := dir.Open(".")
	if err != nil {
		return nil
	}
	defer f.Close()
	entries, _ := f.ReadDir(limit)
	return entries
}
