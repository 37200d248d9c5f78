// Package filter reads the `filters` parameter of Docker's lists and events.
package filter

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// maxPatterns bounds the bytes of a filter's regular expressions, which can grow a thousandfold as they are compiled.
const maxPatterns = 2048

// A Set holds the values of each filter. A filter that it lacks lets everything pass.
type Set map[string][]string

// Parse reads either of Docker's two forms, and refuses any filter that is not among known.
func Parse(text string, known ...string) (Set, error) {
	set := Set{}
	if text == "" {
		return set, nil
	}
	var marked map[string]map[string]bool
	if json.Unmarshal([]byte(text), &marked) == nil {
		for name, values := range marked {
			set[name] = slices.Sorted(maps.Keys(values))
		}
	} else if json.Unmarshal([]byte(text), &set) != nil {
		return nil, errors.New("invalid filter: it must be a JSON object of lists")
	}
	for name := range set {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("invalid filter '%s': use one of %s", name, strings.Join(known, ", "))
		}
	}
	if len(strings.Join(set["name"], "|")) > maxPatterns {
		return nil, fmt.Errorf("invalid filter 'name': its values may have %d bytes in all", maxPatterns)
	}
	return set, nil
}

// Any reports whether some value of a filter matches.
func (s Set) Any(name string, matches func(value string) bool) bool {
	return len(s[name]) == 0 || slices.ContainsFunc(s[name], matches)
}

// Has reports whether a filter holds one of the candidates.
func (s Set) Has(name string, candidates ...string) bool {
	return s.Any(name, func(value string) bool { return slices.Contains(candidates, value) })
}

// Is reports whether a filter of true and false allows a fact.
func (s Set) Is(name string, fact bool) bool {
	if fact {
		return s.Has(name, "true", "1")
	}
	return s.Has(name, "false", "0")
}

// Begins reports whether some value of a filter is the start of an ID.
func (s Set) Begins(name, id string) bool {
	return s.Any(name, func(value string) bool { return strings.HasPrefix(id, value) })
}

// Labels reports whether labels have every KEY or KEY=VALUE of the filter "label", and not all of those of "label!".
func (s Set) Labels(labels map[string]string) bool {
	lacks := func(wanted string) bool {
		key, value, exact := strings.Cut(wanted, "=")
		got, ok := labels[key]
		return !ok || exact && got != value
	}
	return !slices.ContainsFunc(s["label"], lacks) && s.Any("label!", lacks)
}

// Names returns a test of the filter "name", whose values are regular expressions. Any one of the names may match.
func (s Set) Names() func(names ...string) bool {
	var patterns []*regexp.Regexp
	for _, value := range s["name"] {
		// As in Docker, a value that does not compile matches only itself.
		if pattern, err := regexp.Compile(value); err == nil {
			patterns = append(patterns, pattern)
		}
	}
	return func(names ...string) bool {
		return s.Has("name", names...) || slices.ContainsFunc(patterns, func(pattern *regexp.Regexp) bool {
			return slices.ContainsFunc(names, pattern.MatchString)
		})
	}
}
