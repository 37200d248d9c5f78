package risk

import (
	"encoding/json"
	"errors"
	"io"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/text"
)

// lockFiles holds patterns for the files that say where each of a project's packages comes from.
var lockFiles = strings.Fields("*.lock *.lockb *.locked *.lockfile *-lock.json *-lock.y*ml *.lock.json *.lock.y*ml *.lock.hcl " +
	"*.resolved npm-shrinkwrap.json pylock*.toml *requirements*.txt constraints*.txt manifest.toml maven_install.json " +
	"cabal.project.freeze")

func isLockFile(file string) bool {
	dir, name := path.Split(fold(file))
	if path.Base(dir) == "requirements" && path.Ext(name) == ".txt" {
		return true
	}
	return slices.ContainsFunc(lockFiles, func(pattern string) bool { return matches(pattern, name) })
}

// newHosts returns the reason for a mark if a lock file names a host that it did not name before.
func newHosts(file, before, after string) string {
	known := hostsIn(file, before)
	var gained []string
	for _, host := range slices.Sorted(maps.Keys(hostsIn(file, after))) {
		if !known[host] {
			gained = append(gained, text.Clip(host[strings.LastIndex(host, "@")+1:], 100)) // What comes before an @ may be a password.
		}
	}
	if len(gained) == 0 {
		return ""
	}
	return "it takes packages from a new host: " + text.Some(gained)
}

type hostSet map[string]bool

// hostsIn returns the hosts from which a lock file takes packages.
func hostsIn(file, content string) hostSet {
	hosts := hostSet{}
	name := path.Base(fold(file))
	data := fsutil.DecodeText([]byte(content))
	var value any
	if json.Unmarshal(data, &value) == nil {
		hosts.addValue("", value, informativeIn(name), false)
		return hosts
	}
	if ext := path.Ext(name); (ext == ".yaml" || ext == ".yml") && hosts.addYAML(string(data), informativeIn(name)) {
		return hosts
	}
	lines := lineForPeople.ReplaceAllString(string(data), "")
	if path.Ext(name) == ".txt" {
		lines = remarkedRequirement.ReplaceAllString(lines, "$1")
	}
	lines = continuation.ReplaceAllString(lines, "")
	if path.Ext(name) == ".txt" { // pip reads an option as a shell would.
		lines = shellQuoting.Replace(lines)
	}
	hosts.addLines(lines)
	return hosts
}

// addYAML reports whether the content is YAML.
func (hosts hostSet) addYAML(content string, informative []string) bool {
	decoder := yaml.NewDecoder(strings.NewReader(content))
	for {
		var value any
		if err := decoder.Decode(&value); err != nil {
			return errors.Is(err, io.EOF)
		}
		hosts.addValue("", value, informative, false)
	}
}

// informativeIn returns the fields of a lock file whose links are for people. Nearly every new package brings some.
// A file of any other format has none, since such a name may be a package's there.
func informativeIn(name string) []string {
	switch name {
	case "package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "composer.lock":
		return strings.Fields("funding homepage support authors deprecated description license _readme abandoned")
	}
	return nil
}

// fetched holds the fields that count even below informative ones, since a package may have such a name.
var fetched = strings.Fields("resolved version tarball resolution")

// addValue adds the hosts in a field of JSON or YAML. forPeople says that it lies below an informative field.
func (hosts hostSet) addValue(field string, value any, informative []string, forPeople bool) {
	forPeople = (forPeople || slices.Contains(informative, field)) && !slices.Contains(fetched, field)
	switch v := value.(type) {
	case map[string]any:
		for name, item := range v {
			hosts.addValue("", name, informative, forPeople)
			hosts.addValue(name, item, informative, forPeople)
		}
	case map[any]any:
		for key, item := range v {
			name, _ := key.(string)
			hosts.addValue("", map[string]any{name: item}, informative, forPeople)
		}
	case []any:
		for _, item := range v {
			hosts.addValue("", item, informative, forPeople)
		}
	case string:
		if forPeople {
			return
		}
		if field == "host" { // Nix names a forge's host apart.
			hosts[strings.ToLower(v)] = true
		}
		hosts.addText(droppedFromURLs.Replace(v))
	}
}

var (
	droppedFromURLs = strings.NewReplacer("\t", "", "\r", "", "\n", "")
	shellQuoting    = strings.NewReplacer(`"`, "", "'", "", `\`, "")
	lineForPeople   = regexp.MustCompile(`(?m)^ *(#[ -~]*|description = "([^"\\\n]|\\.)*")$`)
	continuation    = regexp.MustCompile(`\\\n[ \t]*`)
	escape          = regexp.MustCompile(`\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|/)`)
)

// remarkedRequirement matches a line of pip's that has only a package and its versions, and then a comment.
var remarkedRequirement = regexp.MustCompile(`(?m)^(\w[\w.\[\],<>=!~* -]*)[ \t]+#[ -~]*$`)

// addLines adds the hosts in a file of any other format.
func (hosts hostSet) addLines(content string) {
	content = escape.ReplaceAllStringFunc(content, func(escaped string) string {
		code, err := strconv.ParseInt(escaped[2:], 16, 32)
		if err != nil {
			return escaped[1:]
		}
		return string(rune(code))
	})
	for line := range strings.Lines(content) {
		hosts.addText(line)
	}
}

var (
	// These are for text in lower case. A host is taken with all that comes before an @, since parsers differ on where that part ends.
	urlHost = regexp.MustCompile(`(?:://|\bhttps?:|^//)[/\\]*((?:[^/?#\n]*@)?[^\s/?#"',)]+)`)
	// The other forms are git's user@host:path, npm's name of a forge, and Terraform's name of a provider.
	otherHost = regexp.MustCompile(`\b\w+@([\w-]+(?:\.[\w-]+)*\.[a-z][\w-]*):[\w~/]` +
		`|\b(github|gitlab|bitbucket):[\w-]+/|^provider "([^/"]+)/`)
	plainUser = regexp.MustCompile(`^[\w.:%+~-]+@`)
)

// otherHostSigns spares most lines the slow search for otherHost.
var otherHostSigns = []string{"@", "github:", "gitlab:", "bitbucket:", "provider"}

func (hosts hostSet) addText(s string) {
	if !strings.Contains(s, ":") && !strings.Contains(s, "//") && !strings.HasPrefix(s, "provider") {
		return
	}
	lower := strings.ToLower(s)
	for _, found := range urlHost.FindAllStringSubmatch(lower, -1) {
		hosts[plainUser.ReplaceAllString(found[1], "")] = true
	}
	if !slices.ContainsFunc(otherHostSigns, func(sign string) bool { return strings.Contains(lower, sign) }) {
		return
	}
	for _, found := range otherHost.FindAllStringSubmatch(lower, -1) {
		hosts[found[1]+found[2]+found[3]] = true
	}
}
