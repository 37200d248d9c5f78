package dockerfile

import (
	"cmp"
	"os"
	"strings"
)

// maxValue is the kernel's limit on one variable. Values that double on each line stop there.
const maxValue = 128 << 10

// Expand replaces $NAME, ${NAME}, ${NAME:-default} and ${NAME:+other}, as ENV and FROM do.
func Expand(s string, env map[string]string) string {
	size := 0
	return os.Expand(s, func(name string) string {
		value := env[strings.TrimPrefix(name, "containerEnv:")]
		if name, fallback, ok := strings.Cut(name, ":-"); ok {
			value = cmp.Or(env[name], fallback)
		} else if name, other, ok := strings.Cut(name, ":+"); ok && env[name] != "" {
			value = other
		}
		size += len(value)
		if size > maxValue {
			return ""
		}
		return value
	})
}

// Extend applies assignments, each NAME=VALUE, as so many ENV lines.
func Extend(env map[string]string, assignments []string) {
	for _, a := range assignments {
		if name, value, ok := strings.Cut(a, "="); ok {
			env[name] = Expand(value, env)
		}
	}
}
