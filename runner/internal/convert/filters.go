package convert

import (
	"context"
	"fmt"
	"strings"

	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/internal/base/text"
)

// A filter has the commands that the configuration gives it, by their keys: clean, smudge and process.
type filter map[string]string

// lfs is the name of git-lfs's filter.
const lfs = "lfs"

func readFilters(ctx context.Context, user git.Git) (map[string]filter, error) {
	settings, err := user.Settings(ctx, `^filter\..*\.(clean|smudge|process)$`)
	filters := map[string]filter{}
	for key, command := range settings {
		if command == "" {
			continue
		}
		dot := strings.LastIndex(key, ".")
		name := key[len("filter."):dot]
		if filters[name] == nil {
			filters[name] = filter{}
		}
		filters[name][key[dot+1:]] = command
	}
	return filters, err
}

// inWorkTree makes each filter run in the user's work tree, as it does for git add. Git would start it among the files
// to convert, where a command such as ./clean.sh or python -m strip would lack its own files, or run the agent's.
//
// The exception is git-lfs. It runs nothing from its directory, and cuts a file short if a small one of that name is there.
func inWorkTree(user git.Git, filters map[string]filter, top string) git.Git {
	const prelude = `cd "$AGENTSPEC_WORK_TREE" || exit; GIT_WORK_TREE=$PWD; unset GIT_INDEX_FILE GIT_OBJECT_DIRECTORY; `
	for name, commands := range filters {
		for key, command := range commands {
			if !isLFS(command) {
				user = user.WithSetting("filter."+name+"."+key, prelude+command)
			}
		}
	}
	return user.WithEnv("AGENTSPEC_WORK_TREE=" + top)
}

// isLFS reports whether a command runs git-lfs and nothing else.
func isLFS(command string) bool {
	if strings.ContainsAny(command, ";&|<>$`\n") {
		return false
	}
	program, rest, _ := strings.Cut(command, " ")
	absolute := strings.HasPrefix(program, "/") && strings.HasSuffix(program, "/git-lfs")
	return program == "git-lfs" || absolute || program == "git" && strings.HasPrefix(rest, "lfs ")
}

// requiring makes git fail where a filter's command under one of the keys fails. It would otherwise go on with the file as it is.
func (c *Converter) requiring(g git.Git, keys ...string) git.Git {
	for name, commands := range c.filters {
		for _, key := range keys {
			if commands[key] != "" {
				g = g.WithSetting("filter."+name+".required", "true")
			}
		}
	}
	return g
}

// A MissingFilterError says that a file has a filter which the configuration lacks. Git would store such a file as it is.
type MissingFilterError struct{ Name string }

func (e *MissingFilterError) Error() string {
	return fmt.Sprintf("it has the filter %s, which your git is not configured with", text.Name(e.Name))
}

// Remedy says how to configure the filter.
func (e *MissingFilterError) Remedy() string {
	switch {
	case e.Name == lfs:
		return "run  git lfs install"
	case strings.HasPrefix(e.Name, "git-crypt"):
		return "run  git-crypt unlock  and start a new run, since a locked repository gives the agent only ciphertext"
	}
	return "set  " + text.Shell("filter."+e.Name+".clean") + "  in git's configuration"
}
