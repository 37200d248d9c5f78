// Package risk names the changes that could take effect on the host before anyone means to run them,
// that would run with more rights than the agent had, or that a diff would not show.
//
// Start at [Rules.Marks]. Ordinary source, tests and build scripts are not marked: a user runs those on
// purpose, and a mark on every run would teach them to ignore marks.
package risk

import (
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/uses"
)

// The reasons for a mark.
const (
	Sandbox  = uses.Sandbox
	Hook     = "git runs it as a hook"
	Control  = "it controls git"
	onEntry  = uses.OnEntry
	editor   = "an editor acts on it when the folder is opened"
	agent    = "a coding agent acts on it when run outside the sandbox"
	pipeline = "CI runs it, with CI's secrets"
	checker  = "a linter, formatter or language server runs code that it names"
	manager  = "it can make a package manager or build tool run code on any command"
	startup  = "an interpreter or debugger runs it on starting"
	otherVCS = "it controls another version control system"
	owners   = "it decides who must review changes"
	outward  = "it is a symlink that leaves the workspace"
)

// marked holds patterns for [path.Match], in lower case. Each matches a run of
// whole elements anywhere in a path, so a directory covers all that it holds.
var marked = []struct {
	reason   string
	patterns string
}{
	{Sandbox, "agent.cue agent.lock policy.cue .agentspec .agentspec-apply-*"},
	{Hook, ".husky .githooks .git-hooks .hooks .lefthook* lefthook*.y*ml lefthook*.toml lefthook*.json .pre-commit-config.y*ml " +
		".overcommit.yml .huskyrc* .lintstagedrc* lint-staged.config.* .simple-git-hooks*"},
	{onEntry, ".envrc .envrc.* .direnv .env .autoenv* mise.toml .mise.toml mise.*.toml .mise.*.toml .mise .config/mise* .rtx.toml " +
		"mise/config*.toml mise/conf.d .tool-versions .rvmrc .ruby-env .rbenv-vars .sdkmanrc .prototools .flox .shadowenv.d"},
	{editor, ".vscode .idea .run .zed .fleet .helix *.code-workspace .devcontainer .devcontainer.json .gitpod.yml " +
		".exrc .vimrc .nvimrc .nvim.lua .lazy.lua .dir-locals*.el .lvimrc .vim .nvim .neoconf.json .ycm_extra_conf.py " +
		"*.sublime-project .kateproject* .externaltoolbuilders .factorypath .vs .theia .idx .replit .obsidian/plugins " +
		".venv/bin venv/bin pyvenv.cfg node_modules/.bin node_modules/eslint* node_modules/prettier* node_modules/typescript"},
	{checker, "eslint.config.* .eslintrc* prettier.config.* .prettierrc* stylelint.config.* .stylelintrc* commitlint.config.* " +
		".commitlintrc* .markdownlint.*js .markdownlint-cli2.* .remarkrc* cspell.config.*js .pylintrc* pylintrc pylintrc.toml " +
		"mypy.ini .mypy.ini .flake8 .sqlfluff .ansible-lint .rubocop .rubocop*.yml .standard.yml .solargraph.yml .ruby-lsp " +
		".php-cs-fixer*.php .php_cs .php_cs.dist phpstan*.neon* psalm.xml* .formatter.exs .credo.exs .golangci.* .custom-gcl.* " +
		".tflint.hcl .tflint.d treefmt.toml .treefmt.toml dprint.json* .dprint.json* .trunk/trunk.yaml .luacheckrc .luarc.json* " +
		"rust-analyzer.toml .rust-project.json rust-project.json omnisharp.json hie.yaml .bsp .ccls .lintr"},
	{manager, ".npmrc .yarnrc .yarnrc.y*ml .yarn/releases .yarn/plugins .yarn/sdks .pnpmfile.* pnpmfile.js .corepack.env " +
		".pnp.*js pnpm-workspace.yaml " +
		"bunfig.toml .cargo/config .cargo/config.toml rust-toolchain rust-toolchain.toml .mvn gradle-wrapper.properties " +
		"gradle-wrapper.jar .sbtopts .jvmopts *.bazelrc .bazeliskrc tools/bazel .buckconfig* .bundle/config .bundle/plugin " +
		"uv.toml poetry.toml pdm.toml .pdm-python .pdm-plugins .condarc nuget.config .swiftpm/configuration"},
	{startup, "sitecustomize sitecustomize.py* usercustomize usercustomize.py* site-packages/*.pth .pdbrc .gdbinit *-gdb.py " +
		"*-gdb.gdb .lldbinit .rprofile .renviron renv/activate.r .irbrc .pryrc .byebugrc .rdbgrc* .iex.exs .ghci .ocamlinit " +
		".latexmkrc latexmkrc .psysh.php"},
	{agent, ".claude claude.md claude.local.md .mcp.json mcp.json .codex agents.md agents.override.md .agents .pi .gemini gemini.md " +
		".opencode opencode.json opencode.jsonc .aider.conf.yml .aider.model.settings.yml .cursor .cursorrules .windsurf " +
		".windsurfrules .clinerules .roo .continue .kiro .amazonq .github/hooks .github/extensions .github/copilot " +
		".github/copilot-instructions.md .github/instructions .github/agents"},
	{pipeline, ".github/workflows .github/actions .gitlab-ci.y*ml .gitlab/ci .circleci .buildkite .travis.yml jenkinsfile " +
		"azure-pipelines.y*ml bitbucket-pipelines.yml .drone.yml .woodpecker* .forgejo/workflows .gitea/workflows .cirrus.yml " +
		"appveyor.yml .appveyor.yml cloudbuild.y*ml .ci action.y*ml .github/dependabot.y*ml renovate.json* .renovaterc*"},
	{owners, "codeowners"},
	{otherVCS, ".hg .hgsub .sl .jj .svn .bzr _darcs .pijul .fslckout _fossil_ .fossil-settings .p4config .arcconfig .arclint .repo"},
	{Control, ".lfsconfig"},
}

type pattern struct {
	elements []string
	reason   string
}

// A nameIndex holds the patterns of marked: by their first element, unless that has a wildcard.
type nameIndex struct {
	plain map[string][]pattern
	wild  []pattern
}

var names = sync.OnceValue(func() nameIndex {
	index := nameIndex{plain: map[string][]pattern{}}
	for _, kind := range marked {
		for text := range strings.FieldsSeq(kind.patterns) {
			p := pattern{strings.Split(text, "/"), kind.reason}
			if first := p.elements[0]; strings.Contains(first, "*") {
				index.wild = append(index.wild, p)
			} else {
				index.plain[first] = append(index.plain[first], p)
			}
		}
	}
	return index
})

var fold = fsutil.Fold

// byName returns why a file is marked, or "".
func byName(file string, symlink bool) string {
	elements := strings.Split(fold(file), "/")
	for start, name := range elements {
		for _, candidates := range [][]pattern{names().plain[name], names().wild} {
			for _, p := range candidates {
				if p.starts(elements[start:], symlink) {
					return p.reason
				}
			}
		}
	}
	if base := elements[len(elements)-1]; strings.HasPrefix(base, ".git") && base != ".gitkeep" {
		return Control
	}
	return ""
}

// starts reports whether a path starts with p. A symlink may stand for a directory, so it need only be the first part of p.
func (p pattern) starts(elements []string, symlink bool) bool {
	n := min(len(p.elements), len(elements))
	return (n == len(p.elements) || symlink) && slices.EqualFunc(p.elements[:n], elements[:n], matches)
}

func matches(pattern, name string) bool {
	prefix, _, wild := strings.Cut(pattern, "*")
	if !wild {
		return pattern == name
	}
	if !strings.HasPrefix(name, prefix) {
		return false
	}
	ok, _ := path.Match(pattern, name)
	return ok
}
