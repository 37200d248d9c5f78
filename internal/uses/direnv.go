package uses

import (
	"path"
	"regexp"
	"strings"

	"github.com/agentspec/agentspec/internal/base/fsutil"
)

// OnEntry is the reason for what a shell loads unasked.
const OnEntry = "a shell or tool manager loads it on entering the directory"

var (
	direnvSource = regexp.MustCompile(`(?m)(?:^|[;&|]|\bthen)\s*(?:\.|source\w*|dotenv\w*)[ \t]+["']?([^\s"';&|]+)`)
	direnvUse    = regexp.MustCompile(`(?m)^[^#\n]*\b(?:use[ _](flake|nix|devenv|guix)|(devbox) generate)\b`)

	direnvFiles = map[string][]string{
		"flake":  {"flake.nix", "flake.lock"},
		"nix":    {"shell.nix", "default.nix"},
		"devenv": {"devenv.nix", "devenv.yaml", "devenv.lock"},
		"guix":   {"guix.scm", "manifest.scm"},
		"devbox": {"devbox.json"},
	}
)

// Direnv returns what the tree's .envrc loads. direnv asks again when that file changes, but not when these do.
func Direnv(tree string, links []string) []Use {
	c := newCollector(tree)
	data, _ := fsutil.ReadWithin(tree, ".envrc", maxScript) // There need be none.
	for _, found := range direnvSource.FindAllSubmatch(data, -1) {
		name := strings.TrimPrefix(variable.ReplaceAllString(string(found[1]), ""), "/")
		c.addFile(path.Join(tree, name))
	}
	for _, found := range direnvUse.FindAllSubmatch(data, -1) {
		for _, name := range direnvFiles[string(found[1])+string(found[2])] {
			c.addFile(path.Join(tree, name))
		}
	}
	return c.usesFor(OnEntry, links)
}
