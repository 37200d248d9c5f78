package create

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

const maxMembers = 4096

// A value is one field of a body, or one element of a field.
type value struct {
	path string // This names it in messages, as in "HostConfig.Binds".
	raw  json.RawMessage
}

// A rule reads or refuses a field. It is not called for null.
type rule func(value) error

// fields are all that an object can have.
type fields map[string]rule

// A member is a key of an object, with its value.
type member struct {
	key string
	raw json.RawMessage
}

func (v value) errorf(format string, args ...any) error {
	return fmt.Errorf("%s %s", v.name(), fmt.Sprintf(format, args...))
}

func (v value) name() string {
	if v.path == "" {
		return "the request"
	}
	return v.path
}

func (v value) field(name string, raw json.RawMessage) value {
	return value{strings.TrimPrefix(v.path+"."+name, "."), raw}
}

func (v value) isNull() bool { return string(v.raw) == "null" }

// isZero reports whether v is what clients send for a field that they do not use.
func (v value) isZero() bool {
	if first := v.raw[0]; first == '[' || first == '{' {
		return len(bytes.TrimSpace(v.raw[1:])) == 1
	}
	return slices.Contains([]string{"null", "false", "0", `""`}, string(v.raw))
}

// members returns those of an object, in order. A key that is repeated is an error, since readers differ on which counts.
func (v value) members() ([]member, error) {
	decoder := json.NewDecoder(bytes.NewReader(v.raw))
	if token, err := decoder.Token(); err != nil || token != json.Delim('{') {
		return nil, v.errorf("must be a JSON object")
	}
	var all []member
	seen := map[string]bool{}
	for decoder.More() {
		token, err := decoder.Token()
		if err != nil {
			return nil, err
		}
		var m member
		m.key, _ = token.(string)
		if err := decoder.Decode(&m.raw); err != nil {
			return nil, err
		}
		if seen[m.key] {
			return nil, v.errorf("has %.80q twice; send it once", m.key)
		}
		if len(all) == maxMembers {
			return nil, v.errorf("has more than %d entries", maxMembers)
		}
		seen[m.key] = true
		all = append(all, m)
	}
	return all, nil
}

// read applies the rules to an object. As in Docker, the case of a key does not matter.
func (f fields) read(v value) error {
	members, err := v.members()
	if err != nil {
		return err
	}
	seen := map[string]bool{}
	for _, m := range members {
		name, known := f.lookUp(m.key)
		field := v.field(name, m.raw)
		switch {
		case seen[name]:
			return v.errorf("has %q twice; send it once", name)
		case !known && !field.isZero():
			return v.errorf("has the field %.80q, which this sandbox's Docker API does not accept; leave it out", m.key)
		case known && !field.isNull():
			if err := f[name](field); err != nil {
				return err
			}
		}
		seen[name] = known
	}
	return nil
}

func (f fields) lookUp(key string) (name string, known bool) {
	if f[key] != nil {
		return key, true
	}
	for name := range f {
		if strings.EqualFold(name, key) {
			return name, true
		}
	}
	return key, false
}

// readBody applies the rules to a whole body.
func (f fields) readBody(body []byte) error {
	if len(body) > MaxBody {
		return fmt.Errorf("the request is larger than %d MiB; send large data as an archive", MaxBody>>20)
	}
	if !json.Valid(body) {
		return errors.New("the request is not valid JSON")
	}
	return f.read(value{raw: body})
}

// into stores a field. A T that is a struct must be harmless as a whole, since no list of fields checks it.
func into[T any](dest *T) rule {
	return func(v value) error {
		if json.Unmarshal(v.raw, dest) != nil {
			return v.errorf("has a value of the wrong type or form; see Docker's Engine API")
		}
		return nil
	}
}

// checked stores a field that check accepts. The error of check continues a sentence that begins with the field's name.
func checked[T any](dest *T, check func(T) error) rule {
	return func(v value) error {
		if err := into(dest)(v); err != nil {
			return err
		}
		if err := check(*dest); err != nil {
			return v.errorf("%v", err)
		}
		return nil
	}
}

// each applies a rule to the elements of an array.
func each(limit int, element rule) rule {
	return func(v value) error {
		var elements []json.RawMessage
		if err := into(&elements)(v); err != nil {
			return err
		}
		if len(elements) > limit {
			return v.errorf("has more than %d entries", limit)
		}
		for i, raw := range elements {
			if err := element(value{fmt.Sprintf("%s[%d]", v.path, i), raw}); err != nil {
				return err
			}
		}
		return nil
	}
}

// ignore accepts a field that means nothing to Docker either.
func ignore(value) error { return nil }

// refuse accepts only a field's zero value, and the texts that stand for its default.
func refuse(advice string, defaults ...string) rule {
	return func(v value) error {
		var text string
		if v.isZero() || json.Unmarshal(v.raw, &text) == nil && slices.Contains(defaults, text) {
			return nil
		}
		return v.errorf("is refused: %s", advice)
	}
}

// warnings are for the reply to a request.
type warnings []string

func (w *warnings) add(format string, args ...any) {
	const maxWarnings = 64
	if text := fmt.Sprintf(format, args...); len(*w) < maxWarnings && !slices.Contains(*w, text) {
		*w = append(*w, text)
	}
}

// unused applies keep to a field that has no effect, and warns unless the field is zero or one of the JSON texts in defaults.
func (w *warnings) unused(keep rule, why string, defaults ...string) rule {
	return func(v value) error {
		if !v.isZero() && !slices.Contains(defaults, string(v.raw)) {
			w.add("%s has no effect here: %s.", v.path, why)
		}
		return keep(v)
	}
}
