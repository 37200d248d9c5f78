package manual

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/test/testenv"
)

var consoleBlock = regexp.MustCompile("(?ms)^```console\n(.*?)^```$")

// TestTheTutorialIsWhatHappens types each command in turn. With -update, it writes what they print into the page.
func TestTheTutorialIsWhatHappens(t *testing.T) {
	t.Parallel()
	const name = "docs/tutorial.md"
	p := reader(t)
	p.Sh("mkdir ../src; echo " + p.Root + "/src >~/cwd")
	page := read(t, name)
	typed := consoleBlock.ReplaceAllStringFunc(page, func(block string) string {
		shown := "```console\n"
		for line := range strings.Lines(block) {
			if command, ok := strings.CutPrefix(line, "$ "); ok {
				mayFail := strings.Contains(command, "$?")
				flags := map[bool]string{true: "+e", false: "-e"}[mayFail]
				shown += line + p.Sh("exec 2>&1; cd $(cat ~/cwd); set "+flags+"\n"+command+"pwd >~/cwd")
			}
		}
		return shown + "```"
	})
	if *update {
		testenv.Check(t, os.WriteFile(filepath.Join(testenv.Top(), name), []byte(typed), 0o644))
	} else if typed != page {
		t.Errorf("%s is stale; rewrite it with  go test ./test/manual -run Tutorial -update  It would be:\n%s", name, typed)
	}
}

func TestAFirstApprovalFitsInEightLines(t *testing.T) {
	t.Parallel()
	p := reader(t)
	p.Env = append(p.Env, "NPM_CONFIG_REGISTRY=https://npm.test/")
	p.Spec(`agent: "claude", egress: presets: ["npm"], prepare: {run: ["true"], egress: presets: ["npm"]}, caches: ["~/.npm"]
		services: db: {image: "host", command: ["sleep", "600"]}`)
	p.Sh("echo sk-ant-api03-example | agentspec login claude --no-keyring; agentspec lock")
	term := p.OnTerminal(p.Command("agentspec", "run"))
	term.Await("[y/N]")
	first := term.Out.String()
	if lines := strings.Count(first, "\n") + 1; lines > 8 || strings.Contains(first, "advisories") {
		t.Errorf("it takes %d lines:\n%s", lines, first)
	}
	term.Type("d\r")
	term.Await("advisories/bulk")
	term.Await("runs? [y/N]")
	term.Type("n\r")
	term.Wait().Exits(125)
}

// Each heading of that page is a message, in which "…" stands for any text.
func TestTroubleshootingQuotesRealMessages(t *testing.T) {
	var source strings.Builder
	for _, dir := range []string{"cmd", "compiler", "internal", "project", "runner", "targets"} {
		testenv.Check(t, filepath.WalkDir(filepath.Join(testenv.Top(), dir), func(path string, _ os.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
				return err
			}
			data, err := os.ReadFile(path)
			source.Write(data)
			return err
		}))
	}
	for _, heading := range regexp.MustCompile(`(?m)^### (.*)`).FindAllStringSubmatch(read(t, "docs/troubleshooting.md"), -1) {
		if !strings.Contains(source.String(), strings.ReplaceAll(heading[1], "…", "%s")) {
			t.Errorf("no message says %q", heading[1])
		}
	}
}
