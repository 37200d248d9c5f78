package scaffold

import (
	"cmp"
	"context"
	"os"
	"strings"

	"golang.org/x/mod/modfile"
	"golang.org/x/mod/module"

	"github.com/agentspec/agentspec/compiler/internal/draft"
	"github.com/agentspec/agentspec/internal/base/program"
	"github.com/agentspec/agentspec/internal/base/text"
)

// addPrivateModules grants prepare the repository of each required module that the user's GOPRIVATE names.
func (r repository) addPrivateModules(ctx context.Context, prepare *draft.Field, tell func(string)) {
	private, err := program.Ask(ctx, "go", "env", "GONOPROXY") // That is GOPRIVATE, unless it is set.
	if err != nil {                                            // Go may be in the image alone.
		private = cmp.Or(os.Getenv("GONOPROXY"), os.Getenv("GOPRIVATE"))
	}
	var found []string
	for _, path := range r.fetchedModules(tell) {
		if !module.MatchPrefixPatterns(strings.TrimSpace(private), path) {
			continue
		}
		for _, repository := range repositoriesOf(path) {
			grant := prepare.At("git", repository).SetCUE("{}")
			grant.Origin = "the module " + path
		}
		found = append(found, path)
	}
	if len(found) > 0 {
		prepare.At("git").Comment = "The private modules, which git fetches with your own credentials."
		tell("found the private modules " + text.Some(found))
	}
}

// fetchedModules returns the path of each module that go.mod requires, or that of its replacement. A directory is not fetched.
func (r repository) fetchedModules(tell func(string)) (paths []string) {
	data := []byte(r.read("go.mod"))
	file, err := modfile.Parse("go.mod", data, nil)
	if err != nil { // It may be for a later Go. This way skips the directives that it does not know, and replace too.
		file, err = modfile.ParseLax("go.mod", data, nil)
	}
	if err != nil {
		tell("warning: any private module is left out, since go.mod is not valid")
		return nil
	}
	for _, required := range file.Require {
		fetched := required.Mod
		for _, replace := range file.Replace {
			if replace.Old == required.Mod {
				fetched = replace.New
				break
			}
			if replace.Old.Path == required.Mod.Path && replace.Old.Version == "" {
				fetched = replace.New
			}
		}
		if fetched.Version != "" {
			paths = append(paths, fetched.Path)
		}
	}
	return paths
}

// repositoriesOf returns the repositories that could hold a module. On GitHub and Bitbucket that is one. Elsewhere groups may nest.
func repositoriesOf(modulePath string) (all []string) {
	withoutMajor, _, _ := module.SplitPathVersion(modulePath)
	if named, _, explicit := strings.Cut(withoutMajor+"/", ".git/"); explicit {
		return []string{named}
	}
	segments := strings.Split(withoutMajor, "/")
	if segments[0] == "github.com" || segments[0] == "bitbucket.org" {
		segments = segments[:min(len(segments), 3)]
	}
	for n := min(len(segments), 3); n <= len(segments); n++ {
		all = append(all, strings.Join(segments[:n], "/"))
	}
	return all
}
