package conversation

import (
	"cmp"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/agentspec/agentspec/internal/base/treepath"
)

// The limits of what is saved. Past maxBytes, the oldest files are left out.
const (
	maxBytes   = 256 << 20
	maxEntries = 10_000
	maxDepth   = 16
)

// journalSuffix names the file in which SQLite keeps the latest writes to a database.
const journalSuffix = "-wal"

type file struct {
	path string
	info fs.FileInfo
}

// find returns the files to save, oldest first.
func (s Source) find(home *os.Root) []file {
	search := search{home: home, folder: strings.Split(s.folder(), "/"), entriesLeft: maxEntries}
	search.walk(".", 0)
	slices.SortFunc(search.found, func(a, b file) int {
		return cmp.Or(a.info.ModTime().Compare(b.info.ModTime()), cmp.Compare(a.path, b.path))
	})
	infos := map[string]fs.FileInfo{}
	var paths []string
	for _, f := range search.found {
		infos[f.path] = f.info
		paths = append(paths, f.path)
	}
	var files []file
	room := int64(maxBytes)
	for _, p := range slices.Backward(s.choose(paths)) {
		if size := infos[p].Size(); size <= room {
			room -= size
			files = append(files, file{p, infos[p]})
		}
	}
	slices.Reverse(files)
	return files
}

// folder returns the pattern as far as its first wildcard. An agent keeps more there than the pattern matches,
// such as the output of its tools. A wildcard for a directory of the home itself could match anything, and does not count.
func (s Source) folder() string {
	names := strings.Split(s.Pattern, "/")
	first := slices.IndexFunc(names, func(name string) bool { return strings.ContainsAny(name, "*?[") })
	if first <= 0 {
		return s.Pattern
	}
	return path.Join(names[:first+1]...)
}

// choose returns the paths that are conversations, or lie in a folder that holds one.
func (s Source) choose(paths []string) []string {
	folder := s.folder()
	inUse := map[string]bool{}
	for _, p := range paths {
		if matchingPart(s.Pattern, p) != "" {
			inUse[matchingPart(folder, p)] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(paths), func(p string) bool {
		belongs := inUse[matchingPart(folder, strings.TrimSuffix(p, journalSuffix))] || inUse[matchingPart(folder, p)]
		return !belongs || slices.Contains(s.Settings, p) || treepath.Check(p) != nil
	})
}

// matchingPart returns p, or the directory above it, that pattern matches. It returns "" if there is none.
func matchingPart(pattern, p string) string {
	depth := strings.Count(pattern, "/") + 1
	names := strings.Split(p, "/")
	part := path.Join(names[:min(depth, len(names))]...)
	if ok, _ := path.Match(pattern, part); ok {
		return part
	}
	return ""
}

// A search finds the regular files at or below the matches of a pattern.
type search struct {
	home        *os.Root
	folder      []string // the names of the pattern
	entriesLeft int
	found       []file
}

func (s *search) walk(dir string, depth int) {
	if depth > maxDepth || s.entriesLeft <= 0 {
		return
	}
	// Opening a named pipe that has taken the directory's place would block.
	f, err := s.home.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return
	}
	names, _ := f.Readdirnames(s.entriesLeft)
	f.Close()
	s.entriesLeft -= len(names)
	for _, name := range names {
		if !s.leadsOn(name, depth) {
			continue
		}
		p := path.Join(dir, name)
		info, err := s.home.Lstat(p)
		switch {
		case err != nil:
		case info.IsDir():
			s.walk(p, depth+1)
		case info.Mode().IsRegular() && info.Mode()&0o400 != 0:
			s.found = append(s.found, file{p, info})
		}
	}
}

func (s *search) leadsOn(name string, depth int) bool {
	if depth >= len(s.folder) {
		return true
	}
	matches, _ := path.Match(s.folder[depth], name)
	isJournal, _ := path.Match(s.folder[depth]+journalSuffix, name)
	return matches || isJournal
}
