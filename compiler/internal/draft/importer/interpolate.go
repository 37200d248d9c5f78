package importer

import (
	"errors"
	"fmt"
	"strings"

	"github.com/compose-spec/compose-go/v2/interpolation"
	"github.com/compose-spec/compose-go/v2/template"
	"github.com/compose-spec/compose-go/v2/tree"

	"github.com/agentspec/agentspec/internal/base/lazy"
	"github.com/agentspec/agentspec/internal/base/text"
)

// An interpolator expands Compose's ${...} with no environment. Where Compose
// would take a value from the host or from a private file, it leaves a reference.
type interpolator struct {
	// knownValues holds the variables of the env files that have been read here. compose-go
	// reads those of an include by itself, and no other value of its finding is used.
	knownValues map[variable]bool
	open        bool // whether any reference was left
	ports       int  // how many compose-go has been given to list

	// compose-go tells the path of a text only to a cast, which it calls straight after substitute.
	last    string
	mapping template.Mapping
}

func (in *interpolator) markKnown(values map[string]string) {
	for name, value := range values {
		in.knownValues[variable{name, value}] = true
	}
}

// configure has compose-go's interpolation go through in.
func (in *interpolator) configure(o *interpolation.Options) {
	in.ports = 0
	o.Substitute = func(s string, mapping template.Mapping) (string, error) {
		in.last = s
		in.mapping = mapping
		return in.expand(s, false, 0)
	}
	casts := map[tree.Path]interpolation.Cast{}
	for at, cast := range o.TypeCastMapping {
		casts[at] = func(s string) (any, error) {
			if len(references(s)) > 0 {
				return s, nil
			}
			return cast(s)
		}
	}
	service := func(parts ...string) tree.Path { return tree.NewPath(append([]string{"services", "*"}, parts...)...) }
	casts[service("environment", "*")] = func(string) (any, error) { return in.expand(in.last, true, 0) } // in a list or a map
	casts[service("ports", "[]")] = in.port
	o.TypeCastMapping = casts
}

// port makes a text that compose-go can parse of a port with references. Only the container's side of it matters.
// It also keeps a wide range in one piece, since compose-go takes seconds to list each of its ports.
func (in *interpolator) port(s string) (any, error) {
	own := s[strings.LastIndex(s, ":")+1:]
	numbers, _, _ := strings.Cut(own, "/")
	first, last, ok := portRange(numbers)
	if len(references(own)) > 0 || ok && last-first >= maxPortRange {
		return map[string]any{"target": own}, nil
	}
	if ok {
		in.ports += last - first + 1
	}
	if in.ports > maxSettings {
		return nil, fmt.Errorf("the project has more than %d ports", maxSettings)
	}
	if len(references(s)) > 0 {
		return own, nil
	}
	return s, nil
}

var composeVariable = lazy.Regexp(`^([A-Za-z_][A-Za-z0-9_]*)(:?[-+?])?`)

const maxNesting = 32

// expand follows https://compose-spec.io/#interpolation. In a variable's
// value, forEnv, a reference can become a secret, so it wins over an empty default.
func (in *interpolator) expand(s string, forEnv bool, depth int) (string, error) {
	var b strings.Builder
	for {
		before, rest, found := strings.Cut(s, "$")
		b.WriteString(before)
		name := composeVariable().FindStringSubmatch(rest)
		switch {
		case !found:
			return b.String(), nil
		case b.Len() > maxFileSize || depth > maxNesting:
			return "", errors.New("its variables expand to too much")
		case strings.HasPrefix(rest, "{"):
			end := closingBrace(rest)
			name = composeVariable().FindStringSubmatch(rest[1:])
			if strings.HasPrefix(rest, "{templateOption:") && end > 0 {
				b.WriteString(reference{kind: placeholder, name: rest[len("{templateOption:"):end]}.String())
				s = rest[end+1:]
				in.open = true
				continue
			}
			if end < 0 || name == nil || name[2] == "" && len(name[1]) != end-1 {
				return "", fmt.Errorf("%q is no variable; a dollar sign is written $$", text.Clip("$"+rest, 60))
			}
			argument, err := in.expand(rest[1+len(name[0]):end], forEnv, depth+1)
			if err != nil {
				return "", err
			}
			b.WriteString(in.value(name[1], name[2], argument, forEnv))
			s = rest[end+1:]
		case name != nil:
			b.WriteString(in.value(name[1], "", "", forEnv))
			s = rest[len(name[1]):]
		default:
			b.WriteByte('$')
			s = strings.TrimPrefix(rest, "$")
		}
	}
}

// closingBrace returns the index of the brace that closes the one at the start of s, or -1.
func closingBrace(s string) int {
	depth := 0
	for i, c := range s {
		switch c {
		case '{':
			depth++
		case '}':
			depth--
			if depth == 0 {
				return i
			}
		}
	}
	return -1
}

// value returns the text for ${name operator argument}.
func (in *interpolator) value(name, operator, argument string, forEnv bool) string {
	value, set := in.mapping(name)
	if set && !in.knownValues[variable{name, value}] && name != "COMPOSE_PROJECT_NAME" {
		value = reference{kind: inPrivate, name: name}.String()
	}
	filled := set && (value != "" || !strings.HasPrefix(operator, ":"))
	operator = strings.TrimPrefix(operator, ":")
	switch {
	case operator == "+" && filled:
		return argument
	case operator == "+" && forEnv && !set:
		return reference{kind: defaulted, name: name}.String()
	case operator == "+":
		return ""
	case operator == "-" && !forEnv && (!filled || len(references(value)) > 0), operator == "-" && set && !filled:
		return argument
	case operator == "-" && !set && argument != "":
		return reference{kind: defaulted, name: name}.String() + argument
	case operator == "?" && !filled:
		value = reference{kind: required, name: name}.String()
	case !set:
		value = reference{kind: onHost, name: name}.String()
	}
	in.open = in.open || len(references(value)) > 0
	return value
}
