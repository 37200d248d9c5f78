package cli

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/mattn/go-shellwords"
	"github.com/spf13/pflag"

	"github.com/agentspec/agentspec/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestEveryCommandHasHelpWithAnExampleThatParses(t *testing.T) {
	manual, err := os.ReadFile(testenv.Top() + "/docs/commands.md")
	testenv.Check(t, err)
	for _, cmd := range commands {
		flags, _ := cmd.flags(&invocation{})
		var help strings.Builder
		cmd.help(&help, flags)
		_, example, _ := strings.Cut(help.String(), "\nExample:\n")
		typed := regexp.MustCompile(`agentspec ` + cmd.name + `\b([^;|>)\n]*)`).FindStringSubmatch(example)
		if typed == nil {
			t.Errorf("%s has no example in its help:\n%s", cmd.name, help.String())
			continue
		}
		words, err := shellwords.Parse(typed[1])
		if err == nil {
			err = flags.Parse(words)
		}
		if err != nil {
			t.Errorf("the example of %s: %v", cmd.name, err)
		}
		if !strings.Contains(string(manual), "`"+cmd.name) {
			t.Errorf("docs/commands.md lacks %s", cmd.name)
		}
		flags.VisitAll(func(f *pflag.Flag) {
			spelt := `--` + f.Name + `\b`
			if f.Shorthand != "" {
				spelt += `|[ \[\x60]-` + f.Shorthand + `\b`
			}
			if !f.Hidden && !regexp.MustCompile(spelt).Match(manual) {
				t.Errorf("docs/commands.md lacks --%s of %s", f.Name, cmd.name)
			}
		})
	}
}

func TestSuggestions(t *testing.T) {
	p := testenv.NewProject(t, testenv.Named("runc"), "host")
	for typed, want := range map[string]string{
		"aply": "agentspec apply", "logs": "agentspec log ", "status": "agentspec ls ", "help dif": "agentspec diff", "frobnicate": "agentspec help",
		"run --traget x": "--target?", "run -target x": "--target?", "diff -stat": "--stat?", "run ls -l": "put -- before",
		"run echo hi": "agentspec run -- ", "build --target runsc": "did you mean gvisor?",
	} {
		p.Agentspec(strings.Fields(typed)...).Exits(2).Says(want)
	}
	p.Agentspec("--version").OK().Says("agentspec ")
}
