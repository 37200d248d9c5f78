package scaffold

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

var (
	pipComment = regexp.MustCompile(`(?m)(^|\s)#.*`)
	pipIndex   = regexp.MustCompile(`(?m)^[ \t]*(?:-i|--(?:extra-)?index-url)[ \t=]*["']?([^\s"']+)`)
	pipInclude = regexp.MustCompile(`(?m)^[ \t]*(?:-[rc]|--requirement|--constraint)[ \t=]*["']?([^\s"']+)`)
	// The address ends before any revision or fragment.
	pipGit   = regexp.MustCompile(`git\+(\w+://[^/\s]+/[^\s@#;"']+)`)
	urlLogin = regexp.MustCompile(`^https://([^/@:]*)(?::([^/]*))?@`)
	// Pipenv also takes a variable without braces.
	pythonReference = regexp.MustCompile(`^\$\{?(\w+)\}?$`)
)

// maxRequirementFiles bounds the files that are read because another includes them.
const maxRequirementFiles = 64

// A pythonIndex is an index's address as a file has it.
type pythonIndex struct{ address, file string }

// pythonSources is the places that a project's packages come from.
type pythonSources struct {
	indexes      []pythonIndex
	repositories []string
}

func (r repository) pythonSources(tell func(string)) (s pythonSources) {
	files := []string{"requirements.txt"}
	for i := 0; i < min(len(files), maxRequirementFiles); i++ {
		content := strings.NewReplacer("\\\r\n", "", "\\\n", "").Replace(r.read(files[i]))
		content = pipComment.ReplaceAllString(content, "$1")
		for _, m := range pipIndex.FindAllStringSubmatch(content, -1) {
			s.indexes = append(s.indexes, pythonIndex{m[1], files[i]})
		}
		s.addRequirements(content)
		for _, m := range pipInclude.FindAllStringSubmatch(content, -1) {
			if included := path.Join(path.Dir(files[i]), m[1]); !slices.Contains(files, included) {
				files = append(files, included)
			}
		}
	}
	for _, file := range []string{"pyproject.toml", "Pipfile"} {
		var document map[string]any
		if err := toml.Unmarshal([]byte(r.read(file)), &document); err != nil {
			tell(fmt.Sprintf("warning: any index or git dependency in %s is left out, since it is not valid TOML", file))
			continue
		}
		s.addTOML(file, "", "", document)
	}
	return s
}

func (s *pythonSources) addRequirements(content string) {
	for _, m := range pipGit.FindAllStringSubmatch(content, -1) {
		s.repositories = append(s.repositories, m[1])
	}
}

// addTOML adds what a value names under a key of a table. It knows the settings of uv, Poetry, PDM and Pipenv.
func (s *pythonSources) addTOML(file, table, key string, value any) {
	switch value := value.(type) {
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			s.addTOML(file, key, name, value[name])
		}
	case []any:
		for _, item := range value {
			s.addTOML(file, table, key, item)
		}
	case string:
		switch {
		case table == "urls": // These are links for people.
		case key == "index-url", key == "extra-index-url", key == "url" && (table == "index" || table == "source"):
			s.indexes = append(s.indexes, pythonIndex{value, file})
		case key == "git":
			s.repositories = append(s.repositories, value)
		default:
			s.addRequirements(value)
		}
	}
}

// pythonIndexes returns a registry for each index other than PyPI. Every one of Python's tools reads ~/.netrc.
func (r repository) pythonIndexes(indexes []pythonIndex, tell func(string)) (all []registry) {
	var taken []string
	for _, index := range indexes {
		u, ok := registryURL(urlLogin.ReplaceAllString(index.address, "https://"))
		if !ok {
			tell(fmt.Sprintf("warning: an index in %s is left out, since it is not a plain https URL", index.file))
			continue
		}
		if u.Host == "pypi.org" || u.Host == "pypi.python.org" || slices.ContainsFunc(all, func(g registry) bool { return *g.url == *u }) {
			continue
		}
		g := registry{url: u, secret: freeName("PYTHON_INDEX_TOKEN", taken), origin: index.file, optional: true}
		sameHost := slices.IndexFunc(all, func(other registry) bool { return other.url.Hostname() == u.Hostname() })
		if sameHost >= 0 { // ~/.netrc has one login for a host.
			g.secret = all[sameHost].secret
			g.optional = all[sameHost].optional
		}
		user := "__token__"
		if login := urlLogin.FindStringSubmatch(index.address); login != nil {
			user = cmp.Or(r.useLogin(&g, login[1], login[2], tell), user)
		}
		if !g.isOpen() && sameHost < 0 {
			g.steps = []string{fmt.Sprintf(`[ -z "$%[3]s" ] || (umask 077; echo "machine %[1]s login %[2]s password $%[3]s" >> ~/.netrc)`, u.Hostname(), user, g.secret)}
			taken = append(taken, g.secret)
		}
		all = append(all, g)
	}
	return all
}

// useLogin gives a registry the login that is in its URL, and returns the user's name if that has one.
func (r repository) useLogin(g *registry, user, password string, tell func(string)) string {
	g.optional = false
	if m := pythonReference.FindStringSubmatch(cmp.Or(password, user)); m != nil { // pip fills it in.
		g.secret = m[1]
	} else if password != "" && !r.ignored[g.origin] {
		tell(fmt.Sprintf("warning: %s holds a password, which the sandbox can read; put ${%s} in its place", g.origin, g.secret))
	}
	if password == "" {
		return ""
	}
	if m := pythonReference.FindStringSubmatch(user); m != nil {
		tell(fmt.Sprintf(`%s takes the user of %s from a variable; add  env: %s: "NAME"  to the spec`, g.origin, g.url.Host, m[1]))
		return "$" + m[1]
	}
	if !plainUser.MatchString(user) {
		return ""
	}
	return user
}
