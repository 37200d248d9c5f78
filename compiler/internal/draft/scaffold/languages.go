package scaffold

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/internal/base/program"
	"github.com/agentspec/agentspec/internal/wire/inside"
)

// A language is the image, the preset and the commands that a repository in one programming language needs.
type language struct {
	name, image, program, preset string
	prepare                      []string
	path                         []string
}

// A repository is a directory whose files are only looked at.
type repository struct {
	dir string
	// ignored holds the files at its top that git ignores. The sandbox has no copy of those.
	ignored map[string]bool
}

func openRepository(ctx context.Context, dir string) repository {
	r := repository{dir, map[string]bool{}}
	repo, err := git.Discover(ctx, dir)
	if err != nil || repo.Top == "" {
		return r
	}
	var names strings.Builder
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if !entry.IsDir() {
			names.WriteString("./" + entry.Name() + "\x00")
		}
	}
	// It fails if none is ignored.
	ignored, _ := repo.User().In(dir).ListFrom(ctx, strings.NewReader(names.String()), "check-ignore", "--stdin", "-z")
	for _, name := range ignored {
		r.ignored[strings.TrimPrefix(name, "./")] = true
	}
	return r
}

func (r repository) read(name string) string { return r.readUpTo(name, 1<<20) }

func (r repository) readUpTo(name string, limit int64) string {
	data, _ := fsutil.ReadWithin(r.dir, name, limit) // one that cannot be read says nothing
	return string(fsutil.DecodeText(data))
}

// has reports whether a file that the sandbox gets matches any of the patterns.
func (r repository) has(patterns ...string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		names, _ := fs.Glob(os.DirFS(r.dir), pattern)
		return slices.ContainsFunc(names, func(name string) bool { return !r.ignored[name] })
	})
}

// version returns the first group of pattern in the first file that has it, or else fallback.
func (r repository) version(fallback, pattern string, files ...string) string {
	for _, name := range files {
		if m := regexp.MustCompile(pattern).FindStringSubmatch(r.read(name)); m != nil {
			return m[1]
		}
	}
	return fallback
}

const library = "docker.io/library/"

// languages lists the languages in use. Node comes last, since many projects have a package.json only for their tools.
func (r repository) languages() (found []language) {
	for _, l := range []struct {
		markers []string
		fit     func() language
	}{
		{[]string{"go.mod", "go.work"}, r.golang},
		{[]string{"Cargo.toml"}, r.rust},
		{[]string{"pyproject.toml", "requirements.txt", "setup.py", "Pipfile"}, r.python},
		{[]string{"Gemfile"}, r.ruby},
		{[]string{"pom.xml", "build.gradle*", "settings.gradle*"}, r.java},
		{[]string{"package.json"}, r.node},
	} {
		if r.has(l.markers...) {
			found = append(found, l.fit())
		}
	}
	return found
}

func (r repository) golang() language {
	required := r.version("1", `(?m)^go (1\.\d+)`, "go.work", "go.mod")
	version := r.version(required, `(?m)^toolchain go(1\.\d+)`, "go.work", "go.mod")
	return language{
		name:    "Go",
		image:   library + "golang:" + version,
		program: "go",
		preset:  "go",
		prepare: []string{"go mod download"},
	}
}

func (r repository) rust() language {
	version := r.version("1", `(?m)^(?:channel *= *")?(1\.\d+(?:\.\d+)?)`, "rust-toolchain.toml", "rust-toolchain")
	return language{
		name:    "Rust",
		image:   library + "rust:" + version,
		program: "cargo",
		preset:  "crates",
		prepare: []string{"cargo fetch"},
	}
}

// python keeps its environment in the home, where it cannot become part of the diff.
func (r repository) python() language {
	const venv = inside.DefaultHome + "/.venv"
	l := language{
		name:    "Python",
		program: "python3",
		preset:  "pypi",
		path:    []string{venv + "/bin"},
		prepare: []string{"python3 -m venv " + venv},
	}
	required := r.version("3", `requires-python *= *["'](?:==|~=) *(3\.\d+)`, "pyproject.toml")
	l.image = library + "python:" + r.version(required, `^(3\.\d+)`, ".python-version")
	project := r.read("pyproject.toml")
	switch {
	case r.has("uv.lock"):
		l.prepare = append(l.prepare, "pip install uv && UV_PROJECT_ENVIRONMENT="+venv+" uv sync --frozen --inexact")
	case r.has("poetry.lock") || strings.Contains(project, "[tool.poetry"):
		l.prepare = append(l.prepare, "pip install poetry && VIRTUAL_ENV="+venv+" poetry install")
	case r.has("Pipfile"):
		l.prepare = append(l.prepare, "pip install pipenv && VIRTUAL_ENV="+venv+" pipenv install --dev")
	case r.has("requirements.txt"):
		l.prepare = append(l.prepare, "pip install -r requirements.txt")
	case r.has("setup.py") || strings.Contains(project, "[project]") || strings.Contains(project, "[build-system]"):
		l.prepare = append(l.prepare, "pip install -e .")
	}
	return l
}

func (r repository) ruby() language {
	version := r.version("3", `^(?:ruby-)?(\d\.\d+(?:\.\d+)?)`, ".ruby-version")
	return language{
		name:    "Ruby",
		image:   library + "ruby:" + version,
		program: "ruby",
		preset:  "rubygems",
		prepare: []string{"bundle install"},
	}
}

func (r repository) java() language {
	if r.has("pom.xml") {
		return language{
			name:    "Java",
			image:   library + "maven:3",
			program: "mvn",
			preset:  "maven",
			prepare: []string{"mvn --batch-mode dependency:go-offline"},
		}
	}
	return language{
		name:    "Java",
		image:   library + "gradle:jdk21",
		program: "gradle",
		preset:  "maven",
		prepare: []string{"gradle --no-daemon dependencies"},
	}
}

// toolPath returns the directory of a program, if it is among the host's system files but not on the usual PATH.
func toolPath(name string) []string {
	found, err := program.Find(name)
	dir := filepath.Dir(found)
	if err == nil && fsutil.Within(dir, "/usr") && !slices.Contains([]string{"/usr/local/bin", "/usr/bin"}, dir) {
		return []string{dir}
	}
	return nil
}
