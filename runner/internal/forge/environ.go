package forge

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Environ returns a sandbox's variables, with those that lead its tools to the granted repositories.
func (f *Forge) Environ(env []string) []string {
	get := func(name string) (string, int) {
		i := slices.IndexFunc(env, func(variable string) bool { return strings.HasPrefix(variable, name+"=") })
		if i < 0 {
			return "", i
		}
		return env[i][len(name)+1:], i
	}
	setDefault := func(name, value string) {
		if _, i := get(name); i < 0 {
			env = append(env, name+"="+value)
		}
	}
	setDefault("GOPRIVATE", f.goPrivate())
	setDefault("CARGO_NET_GIT_FETCH_WITH_CLI", "true") // Cargo's own git reads no variable.

	// The spec may have settings of its own in these variables.
	own, i := get("GIT_CONFIG_COUNT")
	count, _ := strconv.Atoi(own)
	if i >= 0 {
		env = slices.Delete(env, i, i+1)
	}
	for _, r := range f.rewrites() {
		env = append(env, fmt.Sprintf("GIT_CONFIG_KEY_%d=url.%s.insteadOf", count, r.to), fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", count, r.from))
		count++
	}
	return append(env, "GIT_CONFIG_COUNT="+strconv.Itoa(count))
}

// A rewrite has git use one start of an address in the place of another.
type rewrite struct{ from, to string }

// rewrites turn each host's usual addresses into that for HTTPS, and so too the user and the port of the workspace's own origin.
func (f *Forge) rewrites() (all []rewrite) {
	for _, g := range f.grants {
		host, _ := g.Repositories.Server()
		starts := []string{"git@%s:", "git@%s:/", "ssh://git@%s/", "ssh://git@%s:22/", "git+ssh://git@%s/", "ssh://%s/", "git://%s/"}
		for i, start := range starts {
			starts[i] = fmt.Sprintf(start, host)
		}
		if f.origin.IsSSH() && f.origin.Host == string(host) {
			starts = append(starts, f.origin.Server()+rootOf(f.origin.Path))
		}
		for _, start := range starts {
			if !slices.ContainsFunc(all, func(r rewrite) bool { return r.from == start }) {
				all = append(all, rewrite{start, "https://" + g.Repositories.Authority() + "/"})
			}
		}
	}
	return all
}

// rootOf returns "/" if a path starts with that.
func rootOf(path string) string {
	if strings.HasPrefix(path, "/") {
		return "/"
	}
	return ""
}

// goPrivate returns the modules that Go must fetch with git, and keep from the public proxy and checksum database.
func (f *Forge) goPrivate() string {
	var patterns []string
	for _, g := range f.grants {
		patterns = append(patterns, strings.TrimSuffix(string(g.Repositories), "/**"))
	}
	return strings.Join(slices.Compact(patterns), ",")
}
