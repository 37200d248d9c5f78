package eval

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/compiler/diag"
)

// onHost is the first line of a spec whose later lines are what a test is about.
const onHost = "image: \"host\"\n"

func onlyDiagnostic(t *testing.T, list diag.List) diag.Diagnostic {
	t.Helper()
	if len(list) != 1 {
		t.Fatalf("got %d diagnostics, want 1: %+v", len(list), []diag.Diagnostic(list))
	}
	return list[0]
}

func TestOneMistakeGivesOneDiagnostic(t *testing.T) {
	for _, test := range []struct {
		name, text    string
		line          int
		message, hint string
	}{
		{"a misspelt field", `comand: ["sh"]`, 2, `unknown field "comand"`, `did you mean "command"?`},
		{"another tool's word", `volumes: {}`, 2, `unknown field "volumes"`, `did you mean "mounts"?`},
		{"a field at the wrong level", `cpus: 2`, 2, `unknown field "cpus"`, "it belongs in limits"},
		{"an unknown target", `overrides: runsc: {}`, 2, `unknown name "runsc" in overrides`, `did you mean "gvisor"?`},
		{"a missing field", `mounts: "/data": {}`, 2, `mounts."/data" has no source`, "add  source:"},
		{"a wrong choice", `mounts: "/d": {source: "d", mode: "read-only"}`, 2, `"ro", "rw" or "copy"`, `did you mean "ro"?`},
		{"a number for a string", `env: N: 3`, 2, "env.N must be a string, not 3", `put it in quotes: "3"`},
		{"a string for a number", `limits: cpus: "2"`, 2, "limits.cpus must be a number", "remove the quotes: 2"},
		{"a string for a list", `command: "sh"`, 2, "command must be a list of strings", "for example:  command:"},
		{"single quotes", `env: N: 'x'`, 2, "env.N must be a string", "double quotes"},
		{"a type for a value", `env: N: string`, 2, "env.N has no definite value", "for example:"},
		{"a bare word", `agent: claude`, 2, "claude is not defined", `put it in quotes: "claude"`},
		{"a field set twice", "env: N: \"a\"\nenv: N: \"b\"", 3, "env.N is set twice", "keep one of them"},
		{"a shell comment", `# a note`, 2, "syntax error", "comments start with //"},
		{"a size without quotes", `limits: {memory: 4GiB}`, 2, "syntax error", `memory: "4GiB"`},
		{"open quotes", `agent: "claude`, 2, "syntax error", "close the quotes"},
		{"an open brace", "limits: {\n\n", 2, "syntax error", "the file ends early"},
		{"an embedded file", `env: N: _ @embed(file=token)`, 2, "a spec cannot embed files", "where reviewers see it"},
	} {
		t.Run(test.name, func(t *testing.T) {
			got := onlyDiagnostic(t, evaluate(Spec, "agent.cue", onHost+test.text).Diagnostics)
			if got.Line != test.line || !strings.Contains(got.Message, test.message) || !strings.Contains(got.Hint, test.hint) {
				t.Errorf("got %v (hint: %s)\nwant line %d, %q and the hint %q", got, got.Hint, test.line, test.message, test.hint)
			}
		})
	}
}

func TestOnlyTheStandardLibraryCanBeImported(t *testing.T) {
	for _, path := range []string{"tool/exec", "tool", "modules.test/lib", "/lib"} {
		result := evaluate(Spec, "agent.cue", fmt.Sprintf("import %q\n", path)+onHost)
		got := onlyDiagnostic(t, result.Diagnostics)
		if want := fmt.Sprintf("a spec cannot import %q", path); got.Message != want || result.JSON != nil {
			t.Errorf("got %q and the value %s, want %q and no value", got.Message, result.JSON, want)
		}
	}
	result := evaluate(Spec, "agent.cue", "import \"strings\"\nimage: strings.ToLower(\"HOST\")")
	if len(result.Diagnostics) > 0 || !strings.Contains(string(result.JSON), `"image":"host"`) {
		t.Errorf("with the standard library: %s, %v", result.JSON, result.Diagnostics)
	}
}

func TestSoundFieldsSurviveFaultyOnes(t *testing.T) {
	result := evaluate(Spec, "agent.cue", onHost+"env: {GOOD: \"1\", BAD: 2}\ncommand: [\"sh\", 3]")
	var faulty []diag.Field
	for _, d := range result.Diagnostics {
		faulty = append(faulty, d.Field)
	}
	if want := []diag.Field{"env.BAD", "command[1]"}; !slices.Equal(faulty, want) {
		t.Errorf("the faulty fields are %q, want %q", faulty, want)
	}
	var spec struct {
		Env     map[string]string
		Command []string
	}
	if err := json.Unmarshal(result.JSON, &spec); err != nil {
		t.Fatal(err)
	}
	// A list with a faulty item is left out whole, so that no item moves to another index.
	if len(spec.Env) != 1 || spec.Env["GOOD"] != "1" || spec.Command != nil {
		t.Errorf("what is left is %+v", spec)
	}
}

func TestPresetsAreEvaluatedOnlyIfNamed(t *testing.T) {
	for text, want := range map[string]bool{
		`egress: hosts: "api.test": {}`:    false,
		`egress: presets: ["go"]`:          true,
		`prepare: egress: presets: ["go"]`: true,
	} {
		result := evaluate(Spec, "agent.cue", onHost+text)
		if got := result.Presets != nil; got != want || len(result.Diagnostics) > 0 {
			t.Errorf("%s: has presets: %v, want %v (%v)", text, got, want, result.Diagnostics)
		}
	}
}

func TestOutputIsBounded(t *testing.T) {
	var unknown strings.Builder
	for i := range 2 * maxDiagnostics {
		fmt.Fprintf(&unknown, "env: N%d: %d\n", i, i)
	}
	if got := len(evaluate(Spec, "agent.cue", onHost+unknown.String()).Diagnostics); got != maxDiagnostics {
		t.Errorf("got %d diagnostics, want %d", got, maxDiagnostics)
	}

	large := "import \"strings\"\n" + onHost + `_s: strings.Repeat("x", 800_000), env: {A: _s, B: _s, C: _s}`
	result := evaluate(Spec, "agent.cue", large)
	got := onlyDiagnostic(t, result.Diagnostics)
	if !strings.Contains(got.Message, "more than 2 MiB") || result.JSON != nil {
		t.Errorf("got %v and %d bytes", got, len(result.JSON))
	}
}

func TestMisspeltConstraintIsRefused(t *testing.T) {
	got := onlyDiagnostic(t, evaluate(Policy, "policy.cue", `spec: limits?: cpu?: <=2`).Diagnostics)
	if got.Field != "spec.limits.cpu" || got.Hint != `did you mean "cpus"?` {
		t.Errorf("got %+v", got)
	}
}
