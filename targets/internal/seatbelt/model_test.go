package seatbelt

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/internal/base/fsutil"
)

// A form is a Scheme datum: a list, a string or a symbol.
type form struct {
	list     []form
	text     string
	isString bool
}

var token = regexp.MustCompile(`^(?:\s+|;[^\n]*|[()]|#"[^"]*"|"(?:[^"\\]|\\.)*"|[^\s()";]+)`)

func read(t *testing.T, source string) []form {
	stack := [][]form{nil}
	for source != "" {
		word := token.FindString(source)
		top := len(stack) - 1
		switch source = source[len(word):]; {
		case word == "" || word == ")" && top == 0:
			t.Fatalf("the profile does not parse at %.40q", source)
		case strings.TrimSpace(word) == "" || word[0] == ';':
		case word == "(":
			stack = append(stack, nil)
		case word == ")":
			stack = append(stack[:top-1], append(stack[top-1], form{list: stack[top]}))
		default:
			stack[top] = append(stack[top], form{text: strings.Trim(strings.TrimPrefix(word, "#"), `"`), isString: strings.HasSuffix(word, `"`)})
		}
	}
	if len(stack) != 1 {
		t.Fatal("the profile ends within a list")
	}
	return stack[0]
}

// An attempt is an operation on a path, a name, an address or a target.
type attempt struct {
	operation, object string
	ownTerminal       bool
}

// A model answers as Seatbelt is reported to. Among rules that spell the operation alike the last
// match wins, a rule with no filter gives way to those with one, and a closer spelling beats a wildcard.
type model struct {
	t          *testing.T
	rules      []form
	parameters map[string]string
	env        map[string]string // of the command
}

// whatever the default says, these are allowed unless a rule names them.
var missedByDefault = []string{"process-info-pidinfo", "system-fcntl"}

func (m model) allows(a attempt) bool {
	spellings := []string{a.operation}
	for stem := a.operation; strings.Contains(stem, "-"); {
		stem = stem[:strings.LastIndex(stem, "-")]
		spellings = append(spellings, stem+"*")
	}
	for _, spelling := range spellings {
		var filtered, bare string
		for _, rule := range m.rules {
			names := slices.DeleteFunc(slices.Clone(rule.list[1:]), func(f form) bool { return f.list != nil })
			switch filters := rule.list[1+len(names):]; {
			case !slices.ContainsFunc(names, func(f form) bool { return f.text == spelling }):
			case len(filters) == 0:
				bare = rule.list[0].text
			case slices.ContainsFunc(filters, func(f form) bool { return m.matches(f, a) }):
				filtered = rule.list[0].text
			}
		}
		if verdict := cmp.Or(filtered, bare); verdict != "" {
			return verdict == "allow"
		}
	}
	return slices.Contains(missedByDefault, a.operation) || !slices.ContainsFunc(m.rules, func(r form) bool { return r.list[0].text == "deny" && r.list[1].text == "default" })
}

func (m model) value(f form) string {
	if f.list == nil {
		return f.text
	}
	value, set := m.parameters[f.list[1].text]
	if f.list[0].text != "param" || !set {
		m.t.Fatalf("%v is not a string", f)
	}
	return value
}

func (m model) matches(f form, a attempt) bool {
	name := f.list[0].text
	if name == "require-all" {
		return !slices.ContainsFunc(f.list[1:], func(f form) bool { return !m.matches(f, a) })
	}
	switch value := m.value(f.list[len(f.list)-1]); name {
	case "literal", "global-name", "local-name", "preference-domain", "sysctl-name", "target", "fcntl-command", "socket-domain":
		return a.object == value
	case "subpath":
		return fsutil.Within(a.object, value)
	case "path-ancestors":
		return a.object != value && fsutil.Within(value, a.object)
	case "sysctl-name-prefix", "ipc-posix-name-prefix":
		return strings.HasPrefix(a.object, value)
	case "regex":
		return regexp.MustCompile(value).MatchString(a.object)
	case "extension":
		return a.ownTerminal
	case "remote", "local":
		if !regexp.MustCompile(`^(localhost|\*):(\d+|\*)$`).MatchString(value) {
			m.t.Fatalf("%q is a syntax error", value)
		}
		matched, _ := path.Match(value, a.object)
		return matched || name == "local" && a.operation == "network-outbound" // which opens all egress
	}
	m.t.Fatalf("unknown filter %s", name)
	return false
}
