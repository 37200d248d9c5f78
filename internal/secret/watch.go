package secret

import (
	"bytes"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/text"
)

const (
	maxWatched     = 2000 // needles, of which a value has four to ten
	maxWatchedSize = 4096
	minRandom      = 16 // A value this long is looked for whatever its name, if it seems random.
)

var (
	credentialName = regexp.MustCompile(`(?i)secret|token|passw|credential|salt|(^|[_.-])(key|pass|pwd|apikey|auth)($|[_.-])`)
	// A setting is NAME=VALUE or NAME: VALUE, as in JSON, YAML, TOML and .npmrc.
	setting   = regexp.MustCompile(`([A-Za-z_][\w.-]*)["']?[ \t]*[=:][ \t]*["']?([^\s"']+)`)
	word      = regexp.MustCompile(`[A-Za-z0-9+/_=-]{16,}`)
	webURL    = regexp.MustCompile(`[a-z][a-z0-9+]*://[^\s"']+`)
	plainWord = regexp.MustCompile(`^([A-Za-z]{1,15}|[0-9]{1,11}|[./~].*/.*|https?://.*|\$\{.*)$`)
	mixed     = regexp.MustCompile(`[0-9][A-Za-z]|[a-z][A-Z]`)
)

// Watch has the values in a file that the sandbox gets masked and looked for, as those of secrets are.
// It leaves out those that other text is likely to hold, and reports whether there was room for the rest.
func (v *Vault) Watch(file string, data []byte) (all bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, found := range telltales(data) {
		if slices.ContainsFunc(v.watched, func(n needle) bool { return n.text() == found.value }) {
			continue
		}
		if len(v.watched) >= maxWatched {
			return false
		}
		name := strings.TrimSpace(found.name + " in " + text.Name(file))
		v.watched = append(v.watched, needlesFor(name, found.value)...)
	}
	return true
}

// IsWatchedName tells the names that [Vault.Watch] gives to values from those of secrets.
func IsWatchedName(name string) bool { return strings.Contains(name, " ") }

func (v *Vault) watchedNames() (names []string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, n := range v.watched {
		names = append(names, n.name)
	}
	return slices.Compact(names)
}

// BrokeredIn returns the name of a brokered secret whose value data holds, or "".
func (v *Vault) BrokeredIn(data []byte) string {
	finder := &Finder{Needles: v.needlesWhere(func(e *entry) bool { return e.Broker != nil })}
	_, _ = finder.Write(data)
	return finder.Found
}

// SeemsCredential reports whether the value of a setting may be a key or hold one, by its name or by how it looks.
func SeemsCredential(name, value string) bool {
	isNumber := strings.Trim(value, "0123456789") == "" // as for MAX_THINKING_TOKENS
	return !isNumber && (credentialName.MatchString(name) || keyName.MatchString(name)) || len(telltales([]byte(value))) > 0
}

var keyName = regexp.MustCompile(`(?i)api_?key|authorization|cookie|[a-z]key$`)

// vendorKey matches the keys of well-known services by how they start. The examples in their manuals are too short, or have no digit.
var vendorKey = regexp.MustCompile(`\b(sk-[\w-]{32,}|gh[pousr]_\w{36,}|github_pat_\w{40,}|glpat-[\w-]{20,}|xox[abps]-[\w-]{24,}|npm_\w{36}|AIza[\w-]{35})`)

// privateKey matches the start of a key in PEM, also within a string. A text that only speaks of one has no such data after the line.
var privateKey = regexp.MustCompile(`-----BEGIN [A-Z ]*PRIVATE KEY-----(\s|\\[rn])*[A-Za-z0-9+/]{40}`)

// HoldsKey reports whether a file of any kind, such as a script or a page of instructions, has a private key or that of a well-known service.
func HoldsKey(data []byte) bool {
	if privateKey.Match(data) {
		return true
	}
	return slices.ContainsFunc(vendorKey.FindAll(data, -1), func(key []byte) bool { return seemsRandom(string(key)) })
}

// A telltale is a value of a file, with the name of its variable if it has one.
type telltale struct{ name, value string }

// telltales returns the values of a text file that seem to be secrets.
func telltales(data []byte) (found []telltale) {
	content := fsutil.DecodeText(data)
	if bytes.IndexByte(content, 0) >= 0 {
		return nil
	}
	add := func(name, value string) {
		if len(value) >= minEncoded && len(value) <= maxWatchedSize && !plainWord.MatchString(value) {
			found = append(found, telltale{name, value})
		}
	}
	addParts := func(name, value string) {
		for _, address := range webURL.FindAllString(value, -1) {
			if u, err := url.Parse(address); err == nil {
				password, _ := u.User.Password()
				add(name, password)
			}
		}
		for _, part := range word.FindAllString(value, -1) {
			if _, after, assigns := strings.Cut(strings.TrimRight(part, "="), "="); assigns {
				part = after
			}
			if seemsRandom(part) {
				found = append(found, telltale{name, part})
			}
		}
	}
	file, _ := parseEnvFile(data) // The rest of the text is searched below.
	for _, name := range slices.Sorted(maps.Keys(file.values)) {
		value := file.values[name]
		if seemsRandom(name) { // The last line of a key in base64 reads as a variable.
			continue
		}
		if credentialName.MatchString(name) {
			add(name, value)
		}
		addParts(name, value)
	}
	for _, match := range setting.FindAllSubmatch(content, -1) {
		if credentialName.Match(match[1]) {
			add("", string(match[2]))
		}
	}
	addParts("", string(content))
	return found
}

// seemsRandom tells a key from a path or a phrase by how often it changes between digits, small letters and capitals.
func seemsRandom(s string) bool {
	changes := len(mixed.FindAllStringIndex(s, -1))
	return len(s) >= minRandom && len(s) <= maxWatchedSize && changes >= 3 && changes*10 >= len(s)
}
