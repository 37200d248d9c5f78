package scaffold

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/internal/mirror"
	"github.com/agentspec/agentspec/internal/base/fsutil"
)

// usualRegistry returns the URL of the npm registry that the preset will have, or nil if this machine names none.
func usualRegistry(ctx context.Context) *url.URL {
	m, err := mirror.Find(ctx, "npm", mirror.OnHost, nil)
	if err != nil {
		return nil
	}
	u, _ := registryURL(m.URLs[0])
	return u
}

var npmComment = regexp.MustCompile(`[;#].*`)

// npmSettings reads an .npmrc.
func npmSettings(content string) map[string]string {
	settings := map[string]string{}
	for line := range strings.Lines(content) {
		name, value, found := strings.Cut(line, "=")
		if name = strings.TrimSpace(name); found && !strings.HasPrefix(name, "#") && !strings.HasPrefix(name, ";") {
			value = strings.TrimSpace(npmComment.ReplaceAllString(value, ""))
			settings[strings.Trim(name, `"'`)] = strings.Trim(value, `"'`)
		}
	}
	return settings
}

var registrySetting = regexp.MustCompile(`^(?:(@[\w.-]+):)?registry$`)

// npmFiles is the settings of the repository's .npmrc, and those of the user's.
type npmFiles struct {
	own, users map[string]string
	copied     bool // The sandbox has the repository's file.
}

// npmRegistries returns each registry in the repository's .npmrc, and that of each scope in the user's that package.json names.
func (r repository) npmRegistries(home string, usual *url.URL, tell func(string)) (all []registry) {
	data, _ := fsutil.ReadRegular(fsutil.RealPath(path.Join(home, ".npmrc")), 1<<20) // One that cannot be read says nothing.
	files := npmFiles{own: npmSettings(r.read(".npmrc")), users: npmSettings(string(fsutil.DecodeText(data))), copied: !r.ignored[".npmrc"]}
	settings := maps.Clone(files.users)
	delete(settings, "registry")
	if usual != nil {
		settings["registry"] = usual.String()
	}
	maps.Copy(settings, files.own)
	taken := files.variables()
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		m := registrySetting.FindStringSubmatch(name)
		if m == nil {
			continue
		}
		scope := m[1]
		if scope != "" && files.own[name] == "" && !strings.Contains(r.read("package.json"), `"`+scope+"/") {
			continue
		}
		u, ok := registryURL(settings[name])
		if !ok {
			tell(fmt.Sprintf("warning: the registry of %s is left out, since it is not a plain https URL", cmp.Or(scope, ".npmrc")))
			continue
		}
		isUsual := usual != nil && u.Host == usual.Host
		if isUsual && scope == "" && npmLogin(files.own, u, "_authToken") == "" {
			continue
		}
		i := slices.IndexFunc(all, func(g registry) bool { return *g.url == *u })
		if i < 0 {
			i = len(all)
			g := files.registry(u, freeName("NPM_TOKEN", taken), tell)
			g.usual = isUsual
			g.optional = g.optional || isUsual // There a token is often for publishing alone.
			all = append(all, g)
			taken = append(taken, g.secret)
		}
		if inOwn := files.own[name] != ""; inOwn && !files.copied || !inOwn && scope != "" {
			all[i].steps = append(all[i].steps, fmt.Sprintf(`echo "%s=%s" >> ~/.npmrc`, name, u))
		}
	}
	return all
}

// variables returns the names of those that the repository's settings refer to.
func (f npmFiles) variables() (names []string) {
	for _, value := range f.own {
		if m := reference.FindStringSubmatch(value); m != nil {
			names = append(names, m[1])
		}
	}
	return names
}

// npmLogin returns a setting for a registry, such as _authToken. As npm does, it takes that of the longest path that has one.
func npmLogin(settings map[string]string, u *url.URL, key string) string {
	for dir := path.Clean(u.EscapedPath()); ; dir = path.Dir(dir) {
		prefix := "//" + u.Host + strings.TrimSuffix(dir, "/")
		if value := cmp.Or(settings[prefix+"/:"+key], settings[prefix+":"+key]); value != "" || dir == "/" {
			return value
		}
	}
}

// registry returns a registry with the variable that the repository's own settings name for it, or else with secret.
func (f npmFiles) registry(u *url.URL, secret string, tell func(string)) registry {
	g := registry{url: u, secret: secret, origin: ".npmrc", optional: true}
	if g.isOpen() {
		return g
	}
	for _, key := range []string{"_authToken", "_auth", "_password"} {
		if npmLogin(f.own, u, key) != "" || npmLogin(f.users, u, key) != "" {
			g.optional = false
		}
	}
	key := "_authToken"
	if npmLogin(f.own, u, key) == "" && npmLogin(f.own, u, "_auth") != "" {
		key = "_auth"
	}
	token := npmLogin(f.own, u, key)
	if m := reference.FindStringSubmatch(token); m != nil {
		g.secret = m[1]
	} else if token != "" && f.copied {
		tell(fmt.Sprintf("warning: .npmrc holds a token, which the sandbox can read; put ${%s} in its place", secret))
	}
	if token == "" && npmLogin(f.own, u, "_password") != "" { // npm decodes it, which spoils a placeholder.
		tell(fmt.Sprintf("warning: the _password in .npmrc cannot be brokered, so %s is sent %s as a bearer token", u.Host, secret))
	}
	if token == "" || !f.copied {
		g.steps = []string{fmt.Sprintf(`[ -z "$%[4]s" ] || echo "//%[1]s%[2]s:%[3]s=$%[4]s" >> ~/.npmrc`, u.Host, u.EscapedPath(), key, g.secret)}
	}
	return g
}

var (
	npmShorthand = regexp.MustCompile(`^(?:(github|gitlab|bitbucket):)?(\w[\w.-]*/[\w.-]+)$`)
	npmGitHosts  = map[string]string{"": "github.com", "github": "github.com", "gitlab": "gitlab.com", "bitbucket": "bitbucket.org"}
	// npm lets a colon come before the path, as in git+ssh://git@github.com:acme/lib.git.
	npmColonPath = regexp.MustCompile(`^git\+ssh://([^/:]+:[^/]*[^/\d][^/]*/.*)$`)
)

// npmGitDependencies returns the address of each dependency in package.json that git fetches.
func (r repository) npmGitDependencies() (addresses []string) {
	for _, source := range slices.Sorted(maps.Values(r.npmPackage().wanted())) {
		source, _, _ = strings.Cut(source, "#")
		if m := npmShorthand.FindStringSubmatch(source); m != nil {
			addresses = append(addresses, "https://"+npmGitHosts[m[1]]+"/"+m[2])
		} else if m := npmColonPath.FindStringSubmatch(source); m != nil {
			addresses = append(addresses, m[1])
		} else if strings.HasPrefix(source, "git+") || strings.HasPrefix(source, "git@") || strings.HasSuffix(source, ".git") {
			addresses = append(addresses, source)
		}
	}
	return addresses
}
