package workspace

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/runner/internal/store"
)

// Digest returns a hash of the files that are named, and of those that match a pattern in gitignore syntax.
func (b *Baseline) Digest(ctx context.Context, s store.Store, patterns, named []string) (string, error) {
	files := b.manifest.files
	matched := make([]bool, len(files))
	needsGit := func(pattern string) bool { return strings.ContainsAny(strings.TrimSuffix(pattern, "/"), `/!\[`) }
	if slices.ContainsFunc(patterns, needsGit) {
		m := matcher{Rules: Rules{Global: []byte(strings.Join(patterns, "\n"))}, scratch: string(s)}
		defer m.close()
		var err error
		matched, err = m.ignored(ctx, pathsOf(files))
		if err != nil {
			return "", err
		}
		patterns = nil
	}
	// Patterns for a name alone, which nearly all are, are quicker without git.
	byName := map[string]bool{}
	matches := func(name string) bool {
		match, known := byName[name]
		if !known {
			match = slices.ContainsFunc(patterns, func(pattern string) bool {
				ok, _ := path.Match(strings.TrimSuffix(pattern, "/"), name)
				return ok
			})
			byName[name] = match
		}
		return match
	}
	sum := sha256.New()
	fmt.Fprint(sum, b.Rules, b.Exclude) // What was made under other rules may hold files that these rules keep out.
	for i := range files {
		f := &files[i]
		if matched[i] || slices.Contains(named, f.path) || slices.ContainsFunc(strings.Split(f.path, "/"), matches) {
			fmt.Fprintf(sum, "%q %x\n", f.path, f.blob.ID)
		}
	}
	return hex.EncodeToString(sum.Sum(nil)), nil
}

func pathsOf(files []file) []string {
	paths := make([]string, len(files))
	for i := range files {
		paths[i] = files[i].path
	}
	return paths
}
