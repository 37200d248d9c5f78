// Package risk names the changes that could take effect on the host before
// anyone means to run them, or that would change the sandbox itself.
package risk

import (
	"path"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/internal/fsutil"
)

// The reasons for a mark.
const (
	Sandbox  = "it defines the sandbox"
	Hook     = "git runs it as a hook"
	Control  = "it controls git"
	onEntry  = "a shell or tool manager loads it on entering the directory"
	editor   = "an editor acts on it when the folder is opened"
	agent    = "a coding agent acts on it when run outside the sandbox"
	pipeline = "CI runs it, with CI's secrets"
	outward  = "it is a symlink that leaves the workspace"
)

// marked holds patterns for [path.Match], in lower case. Each matches a run of
// whole elements anywhere in a path, so a directory covers all that it holds.
var marked = []struct {
	reason   string
	patterns string
}{
	{Sandbox, "agent.cue agent.lock .agentspec .agentspec-apply-*"},
	{Hook, ".husky .githooks .git-hooks .hooks .lefthook* lefthook*.y*ml lefthook*.toml lefthook*.json .pre-commit-config.y*ml " +
		".overcommit.yml .huskyrc* .lintstagedrc* lint-staged.config.* .simple-git-hooks*"},
	{onEntry, ".envrc .envrc.* .direnv .env .autoenv* mise.toml .mise.toml mise.*.toml .mise.*.toml .mise .config/mise* .rtx.toml"},
	{editor, ".vscode .idea .run .zed .fleet .helix *.code-workspace .devcontainer .devcontainer.json .gitpod.yml " +
		".exrc .vimrc .nvimrc .nvim.lua .lazy.lua .dir-locals*.el"},
	{agent, ".claude claude.md claude.local.md .mcp.json mcp.json .codex agents.md agents.override.md .agents .gemini gemini.md " +
		".opencode opencode.json opencode.jsonc .aider.conf.yml .aider.model.settings.yml .cursor .cursorrules .windsurf " +
		".windsurfrules .clinerules .roo .continue .kiro .amazonq .github/hooks .github/extensions .github/copilot " +
		".github/copilot-instructions.md .github/instructions .github/agents"},
	{pipeline, ".github/workflows .github/actions .gitlab-ci.y*ml .gitlab/ci .circleci .buildkite .travis.yml jenkinsfile " +
		"azure-pipelines.y*ml bitbucket-pipelines.yml .drone.yml .woodpecker* .forgejo/workflows .gitea/workflows .cirrus.yml " +
		"appveyor.yml .appveyor.yml cloudbuild.y*ml .ci"},
	{Control, ".lfsconfig"},
}

var patterns = func() (list []pattern) {
	for _, m := range marked {
		for p := range strings.FieldsSeq(m.patterns) {
			list = append(list, pattern{strings.Split(p, "/"), m.reason})
		}
	}
	return list
}()

type pattern struct {
	elements []string
	reason   string
}

var fold = fsutil.Fold

// byName returns why a file is marked, or "". A symlink may stand for a
// directory, so it is also marked if it is the first part of a pattern.
func byName(file string, symlink bool) string {
	elements := strings.Split(fold(file), "/")
	for _, p := range patterns {
		for start := range elements {
			n := min(len(p.elements), len(elements)-start)
			if (n == len(p.elements) || symlink) && slices.EqualFunc(p.elements[:n], elements[start:start+n], matches) {
				return p.reason
			}
		}
	}
	if base := elements[len(elements)-1]; strings.HasPrefix(base, ".git") && base != ".gitkeep" {
		return Control
	}
	return ""
}

func matches(pattern, name string) bool {
	if !strings.Contains(pattern, "*") {
		return pattern == name
	}
	ok, _ := path.Match(pattern, name)
	return ok
}
