package importer

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/dotenv"

	"github.com/agentspec/agentspec/internal/advice"
	"github.com/agentspec/agentspec/internal/fsutil"
	"github.com/agentspec/agentspec/internal/git"
)

// privacy knows which files are the user's own, and so must not be quoted in a spec that others will read.
type privacy struct {
	top     string // of the repository, or else of the project
	git     git.Git
	scratch string            // an empty repository, by which git applies .gitignore outside any
	holder  map[string]string // the private env file that sets each name
}

func newPrivacy(ctx context.Context, dir string) (*privacy, error) {
	repo, err := git.Discover(ctx, dir)
	p := &privacy{top: repo.Top, git: git.User(repo.Top), holder: map[string]string{}}
	if err != nil || repo.Top != "" {
		return p, err
	}
	if p.scratch, err = os.MkdirTemp("", "agentspec-import-"); err != nil {
		return nil, err
	}
	p.widen(dir)
	return p, git.Init(p.scratch, repo.ObjectFormat, "main", "")
}

// widen makes dir the top of a project that is in no repository.
func (p *privacy) widen(dir string) {
	if p.scratch != "" {
		p.top, p.git = dir, git.User(dir).With(p.scratch, dir)
	}
}

func (p *privacy) close() { os.RemoveAll(p.scratch) }

// private reports whether a path, or what it leads to, is ignored or is no part of the project. If git cannot tell, it is.
func (p *privacy) private(ctx context.Context, file string) bool {
	for _, name := range slices.Compact([]string{file, fsutil.RealPath(file)}) {
		rel, err := filepath.Rel(p.top, name)
		if err != nil || !filepath.IsLocal(rel) || slices.Contains(strings.Split(rel, "/"), ".git") {
			return true
		}
		if _, err := p.git.Output(ctx, strings.NewReader("./"+rel+"\x00"), "check-ignore", "--stdin", "-z"); git.Status(err) != 1 {
			return true
		}
	}
	return false
}

// untracked reports whether a file of a repository has yet to be added to it.
func (p *privacy) untracked(ctx context.Context, file string) bool {
	if p.scratch != "" {
		return false
	}
	names, _ := p.git.List(ctx, "ls-files", "-z", "--", ":(literal)"+fsutil.RealPath(file))
	return len(names) == 0
}

var (
	credentialName = regexp.MustCompile(`(?i)secret|token|passw|credential|(^|_)(key|pass|pwd|apikey)($|_)`)
	lineNumber     = regexp.MustCompile(`^line \d+`)
)

// readEnvFile returns the variables of an env file, with references in place of
// private values. outer holds those that its own values may refer to.
func (im *importer) readEnvFile(ctx context.Context, file string, raw bool, outer map[string]string) (map[string]string, error) {
	data, err := readText(file)
	if err != nil {
		return nil, err
	}
	private := im.files.private(ctx, file)
	values := parseRaw(data)
	if !raw {
		values, err = parseDotenv(data, outer)
	}
	if err != nil {
		// The parser's own message quotes the line, which may hold a secret.
		return nil, advice.Errorf("write each line as NAME=VALUE, and close its quotes", "%s is not an env file: %s cannot be read", im.shownPath(file), cmp.Or(lineNumber.FindString(err.Error()), "a value"))
	}
	untracked := !private && im.files.untracked(ctx, file)
	for name, value := range values {
		if private || untracked && credentialName.MatchString(name) && len(references(value)) == 0 {
			values[name], im.files.holder[name] = reference{inPrivate, name}.String(), file
		}
	}
	return values, nil
}

func parseDotenv(data []byte, outer map[string]string) (map[string]string, error) {
	// A first pass finds the names to which the file gives a value of its own.
	own, err := dotenv.UnmarshalBytesWithLookup(data, func(name string) (string, bool) { return reference{onHost, name}.String(), true })
	if err != nil {
		return nil, err
	}
	values, err := dotenv.UnmarshalBytesWithLookup(data, func(name string) (string, bool) {
		if value, ok := outer[name]; ok {
			return value, true
		}
		host := reference{onHost, name}.String()
		value, set := own[name]
		hasDefault := bytes.Contains(data, []byte("${"+name+":-")) || bytes.Contains(data, []byte("${"+name+"-"))
		return host, !hasDefault && (!set || strings.Contains(value, host))
	})
	return values, err
}

// parseRaw reads the env file of docker run, which knows no quotes and no references.
func parseRaw(data []byte) map[string]string {
	values := map[string]string{}
	for line := range strings.SplitSeq(string(data), "\n") {
		name, value, set := strings.Cut(strings.TrimLeft(line, " \t"), "=")
		if name = strings.TrimSpace(name); name == "" || name[0] == '#' || strings.ContainsAny(name, " \t") {
			continue
		}
		if values[name] = value; !set {
			values[name] = reference{onHost, name}.String()
		}
	}
	return values
}

// addEnvFile gives the container the variables of an env file. One that is absent is noted.
func (im *importer) addEnvFile(ctx context.Context, file string, raw bool, outer map[string]string) error {
	setting := "env file " + im.shownPath(file)
	if !im.known(setting, file) {
		return nil
	}
	values, err := im.readEnvFile(ctx, file, raw, outer)
	if errors.Is(err, fs.ErrNotExist) {
		im.omit(setting, refusal{"it does not exist, so its variables are missing here", "create it and import again, or add them to env and secrets"})
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		im.env = append(im.env, variable{name, values[name]})
	}
	return advice.Wrap(err, "mend the env file, or remove it from the container")
}
