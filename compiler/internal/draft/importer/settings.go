package importer

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
)

// settings is a JSON object from which each setting is taken once. What is left at the end is noted.
type settings struct {
	values map[string]any
	prefix string
	err    *error // the first setting of a wrong type
}

// take removes a setting and returns it as a T. want describes a T, for the error.
func take[T any](s settings, name, want string) T {
	value, ok := s.values[name].(T)
	if !ok && s.values[name] != nil && s.err != nil && *s.err == nil {
		*s.err = fmt.Errorf("%s%s must be %s", s.prefix, name, want)
	}
	delete(s.values, name)
	return value
}

func (s settings) text(name string) string { return take[string](s, name, "a string") }

func (s settings) object(name string) settings {
	return settings{take[map[string]any](s, name, "an object"), s.prefix + name + ".", s.err}
}

// list takes a list, or a single value as a list of one.
func (s settings) list(name string) []any {
	value := take[any](s, name, "")
	if list, ok := value.([]any); ok || value == nil {
		return list
	}
	return []any{value}
}

func (s settings) texts(name string) []string { return texts(s.list(name)) }

func texts(list []any) (all []string) {
	for _, item := range list {
		all = append(all, valueText(item))
	}
	return all
}

// all yields what is left, by name.
func (s settings) all() iter.Seq2[string, any] {
	return func(yield func(string, any) bool) {
		for _, name := range slices.Sorted(maps.Keys(s.values)) {
			if !yield(name, s.values[name]) {
				return
			}
		}
	}
}

// valueText returns a value, or a list of values, as text. Anything deeper gives "".
func valueText(value any) string {
	switch v := value.(type) {
	case nil, map[string]any:
		return ""
	case []any:
		var words []string
		for _, item := range v {
			if device, ok := item.(map[string]any); ok {
				item = device["source"]
			}
			words = append(words, valueText(item))
		}
		return strings.TrimSpace(strings.Join(words, " "))
	}
	return fmt.Sprint(value)
}
