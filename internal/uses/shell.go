package uses

import (
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/internal/base/fsutil"
)

const (
	maxScript = 1 << 20
	// maxLookups bounds the paths that are tried for one command and its scripts. Past it, the whole directory is marked.
	maxLookups = 50_000
)

// An origin is where shell text comes from. The further that is from the spec, the less of what it names counts.
type origin int

const (
	specLine  origin = iota // Files, globs and directories count.
	buildLine               // Files and globs count.
	script                  // Files count, and globs for some of a directory's files.
)

// A shell finds the files that shell text names. It runs nothing, so it takes every word for a possible path.
type shell struct {
	found   *collector
	dirs    []string          // the host's directories from which a relative path may start; the first is where the text starts
	places  map[string]string // as in Spec
	scripts map[string]bool   // those that have been read
	lookups int
}

func newShell(found *collector, dir string, places map[string]string) *shell {
	return &shell{found: found, dirs: []string{dir}, places: places, scripts: map[string]bool{}}
}

var (
	comment      = regexp.MustCompile(`(?m)^[ \t]*#.*$`)
	withDefault  = regexp.MustCompile(`\$\{\w+:?[-=]`)
	variable     = regexp.MustCompile(`\$\{[^}\n]*\}|\$\w+`)
	quotedName   = regexp.MustCompile(`"[\w./-]+( [\w./-]+)+"|'[\w./-]+( [\w./-]+)+'`)
	shellScript  = regexp.MustCompile(`\A#![^\n]*\b(ba|da|a|k|z)?sh\b`)
	shellCommand = regexp.MustCompile(`^(\.|source|(.*/)?(ba|da|a|k|z)?sh)$`)
)

// changesDirectory holds the words after which the next one is a directory to work in.
var changesDirectory = strings.Fields("cd pushd -C --prefix --cwd --dir --directory --project --chdir")

// implied holds the files whose code a program runs although its command line does not name them.
var implied = []struct{ programs, files string }{
	{"make gmake", "Makefile GNUmakefile *.mk"},
	{"npm npx yarn pnpm bun", "package.json package-lock.json npm-shrinkwrap.json yarn.lock pnpm-lock.yaml bun.lock"},
	{"pip pip3 uv poetry pdm", "pyproject.toml setup.py setup.cfg uv.lock poetry.lock pdm.lock"},
	{"bundle", "Gemfile Gemfile.lock *.gemspec"},
	{"cargo", "Cargo.toml Cargo.lock build.rs"},
	{"mvn mvnw", "pom.xml"},
	{"gradle gradlew", "*.gradle *.gradle.kts"},
	{"composer", "composer.json composer.lock"},
	{"cmake", "CMakeLists.txt"},
	{"just", "justfile"},
	{"mix", "mix.exs"},
	{"rake", "Rakefile"},
	{"task", "Taskfile.y*ml"},
}

// words splits shell text. A variable becomes a wildcard.
func words(text string) []string {
	text = comment.ReplaceAllString(text, "")
	text = withDefault.ReplaceAllString(text, " ")
	text = variable.ReplaceAllString(text, "*")
	// Text in quotes may be one name or a whole command, so it is taken both ways. A NUL stands in for the name's spaces.
	text = quotedName.ReplaceAllStringFunc(text, func(quoted string) string { return strings.ReplaceAll(quoted, " ", "\x00") + quoted })
	list := strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(" \t\r\n;&|<>(){}=,'\"`\\", r) })
	for i, word := range list {
		list[i] = strings.ReplaceAll(word, "\x00", " ")
	}
	return list
}

// read gathers what the text names, and what the shell scripts among that name in turn.
func (s *shell) read(text string, from origin) {
	list := words(text)
	// The directories come first, since a loop or a function may use one before the line that names it.
	for i := 1; i < len(list); i++ {
		if slices.Contains(changesDirectory, list[i-1]) {
			s.enter(list[i])
		}
	}
	command := "" // the last word that was no flag
	for i, word := range list {
		switch {
		case i > 0 && slices.Contains(changesDirectory, list[i-1]):
		case i > 0 && list[i-1] == "-m": // It may be a module of Python.
			module := strings.ReplaceAll(word, ".", "/")
			s.name(module+".py", from, false)
			s.name(module+"/__main__.py", from, false)
		case strings.HasPrefix(word, "-"):
			continue
		default:
			s.name(word, from, shellCommand.MatchString(command))
			s.addImplied(path.Base(word))
		}
		command = word
	}
	if s.lookups > maxLookups {
		s.found.addDir(s.dirs[0])
	}
}

func (s *shell) enter(word string) {
	for _, at := range s.locate(word) {
		dir := path.Join(at.dir, at.name)
		if isDir(dir) && !slices.Contains(s.dirs, s.found.addFile(dir)) {
			s.dirs = append(s.dirs, fsutil.RealPath(dir))
		}
	}
}

func (s *shell) addImplied(program string) {
	for _, tool := range implied {
		if !slices.Contains(strings.Fields(tool.programs), program) {
			continue
		}
		for _, dir := range s.dirs {
			for glob := range strings.FieldsSeq(tool.files) {
				s.found.addGlob(dir, glob)
			}
		}
	}
}

// A location is one meaning of a word: a name or a glob, from a directory of the host.
type location struct {
	dir, name string
	guessed   bool // It counts only if it exists.
}

// locate returns the places of the host that a word may mean.
func (s *shell) locate(word string) []location {
	var locations []location
	for inSandbox, onHost := range s.places {
		if fsutil.Within(path.Clean(word), inSandbox) {
			locations = append(locations, location{dir: onHost, name: "." + path.Clean(word)[len(inSandbox):]})
		}
	}
	// A path may start with a variable, or with wherever an image has the files. Any end of it may then be the file.
	guessed := strings.HasPrefix(word, "/") || strings.HasPrefix(word, "*/") || strings.HasPrefix(word, "~/")
	names := []string{word}
	if guessed {
		names = nil
		for i, r := range word {
			if r == '/' {
				names = append(names, word[i+1:])
			}
		}
	}
	for _, dir := range s.dirs {
		for _, name := range names {
			locations = append(locations, location{dir, name, guessed})
		}
	}
	s.lookups += len(locations)
	if s.lookups > maxLookups {
		return nil
	}
	return locations
}

// name gathers the files that a word may mean. sourced says that a shell is given the word to run.
func (s *shell) name(word string, from origin, sourced bool) {
	for _, at := range s.locate(word) {
		file := path.Join(at.dir, at.name)
		info, err := os.Stat(file)
		switch {
		case err == nil && info.IsDir():
			// A bare word such as "test" is more often a subcommand than the directory of that name.
			if from == specLine && !at.guessed && strings.Contains(word, "/") && !s.holdsStart(file) {
				s.found.addDir(file)
			}
		case err == nil:
			s.Follow(s.found.addFile(file), sourced)
		case isGlob(at.name):
			s.glob(at, from, sourced)
		case at.guessed:
		case sourced || strings.ContainsAny(word, "./"):
			// The agent may create it. Some programs also add an extension.
			s.found.addFile(file)
			if path.Ext(file) == "" {
				s.found.addGlob(at.dir, at.name+".*")
			}
		}
	}
}

// holdsStart reports whether dir is or holds the directory in which the text starts.
func (s *shell) holdsStart(dir string) bool { return fsutil.Within(s.dirs[0], fsutil.RealPath(dir)) }

// glob gathers what a glob matches, unless it says too little to name anything, as a lone variable does.
func (s *shell) glob(at location, from origin, sourced bool) {
	dir, base := path.Split(path.Clean(at.name))
	namesDir := dir != "" && !isGlob(dir)
	namesFile := strings.Trim(base, "*?[].") != ""
	if !namesDir && (!namesFile || from == script || at.guessed) || !namesFile && from == script {
		return
	}
	if _, err := path.Match(at.name, ""); err != nil {
		return
	}
	s.found.addGlob(at.dir, at.name)
	if isGlob(dir) {
		return
	}
	entries, _ := os.ReadDir(path.Join(at.dir, dir))
	for _, entry := range entries {
		if matchElement(base, entry.Name()) {
			s.Follow(fsutil.RealPath(path.Join(at.dir, dir, entry.Name())), sourced)
		}
	}
}

// follow reads a file, given by its real path, if it is a shell script that a change could reach.
func (s *shell) Follow(file string, sourced bool) {
	reachable := fsutil.Within(file, s.dirs[0]) || fsutil.Within(file, s.found.tree)
	if s.scripts[file] || !reachable {
		return
	}
	data, err := fsutil.ReadRegular(file, maxScript)
	if err != nil || !sourced && !shellScript.Match(data) && !strings.HasSuffix(file, ".sh") && !strings.HasSuffix(file, ".bash") {
		return
	}
	s.scripts[file] = true
	if dir := path.Dir(file); !slices.Contains(s.dirs, dir) {
		s.dirs = append(s.dirs, dir)
	}
	s.read(string(data), script)
}

func isDir(file string) bool {
	info, err := os.Stat(file)
	return err == nil && info.IsDir()
}
