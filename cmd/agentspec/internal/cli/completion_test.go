package cli

import (
	"strings"
	"testing"

	"github.com/agentspec/agentspec/compiler"
	"github.com/agentspec/agentspec/test/testenv"
)

func TestCandidates(t *testing.T) {
	p := testenv.NewProject(t, testenv.Named("runc"), "host")
	p.Agentspec("run", "--target", "runc", "--name", "first", "--", "touch", "a").OK()
	testenv.WriteFile(t, p.Home+"/.config/agentspec/config.cue", `agents: cobol: commands: interactive: ["cobol"]`)
	p.Write("agent.cue", "broken {")
	for line, want := range map[string]string{
		"dis":                    "discard",
		"help tru":               "trust",
		"diff ":                  "first",
		"diff --stat f":          "first",
		"diff first first ":      "",
		"diff first@1 f":         "first",
		"diff first@":            "first@1",
		"apply first ":           "",
		"-f agent.cue apply ":    "first",
		"-f ../agent.cue apply ": "",
		"run --name ":            "",
		"run --ag":               "--agent",
		"run --agent co":         "cobol codex copilot",
		"run --target ru":        "runc",
		"run --target=ru":        "--target=runc",
		"run --target = ru":      "runc",
		"allow --run ":           "first",
		"allow py":               "pypi",
		"allow HOST":             "",
		"deny --run f":           "first",
		"suggest ":               "first",
		"suggest first ":         "",
		"run --resume ":          "first",
		"run --jobs ":            "",
		"run --batch-tokens ":    "",
		"wait --for ":            "end idle",
		"login cl":               "claude",
		"completion ":            "bash zsh fish",
		"nonsense ":              "",
	} {
		var got []string
		for candidate := range strings.Lines(p.Agentspec(append([]string{completeVerb}, strings.Split(line, " ")...)...).OK().Stdout) {
			got = append(got, strings.Fields(candidate)[0])
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q completes to %q, want %q", line, got, want)
		}
	}
	for _, line := range []string{"-f ", "check --file ", "apply --allow ", "apply -- "} {
		p.Agentspec(append([]string{completeVerb}, strings.Split(line, " ")...)...).Exits(int(wantsFiles))
	}
}

func TestPresetNamesAreThoseThatAllowTakes(t *testing.T) {
	for _, name := range presetNames() {
		if grant, err := compiler.ParseGrant(name); err != nil || grant.Preset == "" {
			t.Errorf("%q is no preset: %v", name, err)
		}
	}
}

func TestShellsComplete(t *testing.T) {
	testenv.OnceOnly(t)
	for shell, setup := range map[string]string{
		"bash --norc":      `eval "$(agentspec completion bash)"`,
		"zsh -f":           `autoload -U compinit; compinit -uD; source <(agentspec completion zsh)`,
		"fish --no-config": `agentspec completion fish | source`,
	} {
		t.Run(shell, func(t *testing.T) {
			t.Parallel()
			p, words := testenv.NewProject(t, testenv.Named("runc"), "host"), strings.Fields(shell)
			p.Agentspec("run", "--target", "runc", "--name", "nightly", "--", "touch", "made-inside").OK()
			terminal := p.OnTerminal(p.Command(testenv.Require(t, words[0]), words[1:]...))
			terminal.Type(setup + "; printf 're%s\\n' ady\r")
			terminal.Await("ready")
			terminal.Type("agentspec dif\t--fil\tagent.c\t--name-o\tnig\t\r")
			terminal.Await("made-inside")
			terminal.Type("agentspec diff --json nightly@\t\r")
			terminal.Await(`"checkpoint": 1`)
			terminal.Type("agentspec run --target=cru\t-- true; exit\r")
			terminal.Wait().Says("on crun")
		})
	}
}
