package transfer

import (
	"os"
	"path"
	"path/filepath"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/text"
)

// checkRepositories refuses a copy that would reach into a repository below the target, where nothing
// is marked, or that would make a directory from which git takes its configuration.
func (s *staging) checkRepositories(target string) error {
	seen := map[string]bool{".": true}
	for _, file := range s.files {
		for dir := path.Dir(file); !seen[dir]; dir = path.Dir(dir) {
			seen[dir] = true
			if other := filepath.Join(target, dir); exists(filepath.Join(other, ".git")) {
				return advice.Errorf("choose another destination", "nothing was copied: it would write into the repository %s", text.Name(other))
			}
		}
	}
	for dir := range seen {
		has := func(name string) bool {
			return exists(filepath.Join(s.top, dir, name)) || exists(filepath.Join(target, dir, name))
		}
		if has("HEAD") && (has("objects") || has("commondir")) {
			return advice.Errorf("copy the files that you need one by one",
				"nothing was copied: git would take %s for a repository", text.Name(filepath.Join(target, dir)))
		}
	}
	return nil
}

func exists(name string) bool {
	_, err := os.Lstat(name)
	return err == nil
}
