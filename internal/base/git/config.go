package git

import (
	"context"
	"strconv"
	"strings"
)

// Settings returns the keys of the configuration that match a regular expression, each with the value that counts.
func (g Git) Settings(ctx context.Context, pattern string) (map[string]string, error) {
	entries, err := g.List(ctx, "config", "-z", "--get-regexp", pattern)
	if err != nil && Status(err) != 1 { // the status for no such key
		return nil, err
	}
	values := map[string]string{}
	for _, entry := range entries {
		key, value, _ := strings.Cut(entry, "\n")
		values[key] = value
	}
	return values, nil
}

// Bool returns a key of the configuration that is true or false, or otherwise if it is not set.
func (g Git) Bool(ctx context.Context, key string, otherwise bool) (bool, error) {
	value, err := g.Line(ctx, "config", "--type=bool", "--default="+strconv.FormatBool(otherwise), "--get", key)
	return value == "true", err
}
