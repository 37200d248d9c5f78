package manual

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/agentspec/agentspec/test/testenv"
)

// reader returns a project whose user has all that the examples mention. The agents only note how they were called.
func reader(t *testing.T) *testenv.Project {
	p := testenv.NewProject(t, testenv.Named("gvisor"), "host")
	p.Env = append(p.Env, "PATH="+p.Home+"/bin:"+testenv.Path(), "GOPROXY=https://go.test", "GITHUB_TOKEN=a-token-for-the-example", "OPENAI_API_KEY=sk-example-key")
	for _, agent := range []string{"claude", "codex"} {
		testenv.WriteFile(t, p.Home+"/bin/"+agent, "#!/bin/sh\necho \"$*\" >>called\nwhile [ -e stay ]; do sleep 0.1; done\n")
	}
	p.Write("main.go", "package foo\n")
	p.Sh(`chmod +x ~/bin/*; mkdir -p ~/datasets/small ~/.claude/skills ~/.config/agentspec ~/.acme ../lib .devcontainer/tools
		touch ~/.claude/CLAUDE.md ~/.acme/licence; git add -A; git commit -qm first; git branch -M main`)
	return p
}

func TestSpecsAreValid(t *testing.T) {
	p := reader(t)
	p.Write(".devcontainer/Dockerfile", "FROM scratch\n")
	valid := func(where, spec string, flags ...string) {
		if !regexp.MustCompile(`(?m)^image:`).MatchString(spec) {
			spec += "\nimage: \"registry.test/image\"\n"
		}
		p.Write("agent.cue", spec)
		if r := p.Agentspec(append([]string{"check"}, flags...)...); r.Status != 0 || strings.Contains(r.Stderr, "error:") {
			t.Errorf("%s: %s", where, r.Stderr)
		}
	}
	for _, name := range matching(t, "specs/*.cue") {
		if name != "specs/policy.cue" && name != "specs/monorepo.cue" {
			valid(name, read(t, name))
		}
	}
	p.Write("packages/api/agent.cue", read(t, "specs/monorepo.cue"))
	p.Agentspec("check", "-f", "packages/api/agent.cue").OK()
	valid("the policy", read(t, "specs/ci.cue"), "--policy", testenv.Top()+"/specs/policy.cue")
	p.Write("agent.cue", read(t, "specs/host.cue"))
	p.Agentspec("check", "--policy", testenv.Top()+"/specs/policy.cue").Exits(1).Says("the policy does not allow")

	for _, page := range pages(t) {
		for _, spec := range blocks(t, page, "cue") {
			valid(page, spec)
		}
		p.Spec("")
		for _, config := range blocks(t, page, "cue config") {
			testenv.WriteFile(t, p.Home+"/.config/agentspec/config.cue", config)
			p.Agentspec("trust").OK()
		}
	}
}

// The public images are out of reach, so a small one takes their place.
func TestEachExampleBuilds(t *testing.T) {
	registry := testenv.NewRegistry(t)
	image := registry.Push(t, "busybox:1", testenv.Image(t, v1.Config{Cmd: []string{"sh"}}, testenv.Busybox(t)))
	machine := testenv.MachineImage(t, registry)
	for _, name := range matching(t, "specs/*.cue") {
		if name == "specs/policy.cue" {
			continue
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := reader(t)
			spec := regexp.MustCompile(`"(docker\.io|mcr\.microsoft\.com|oci:\.)/[^"]*"`).ReplaceAllString(read(t, name), strconv.Quote(image))
			spec = regexp.MustCompile(`"ghcr\.io/cirruslabs/[^"]*"`).ReplaceAllString(spec, strconv.Quote(machine))
			spec = regexp.MustCompile(`(?m)^agent: (".*")`).ReplaceAllString(spec, "agent: {name: $1, install: {}}")
			p.Write("packages/api/agent.cue", spec)
			p.Write("packages/api/agent.lock", strings.Replace(exampleLock, "INTEGRITY", strings.Repeat("A", 86), 1))
			p.Agentspec("build", "-f", "packages/api/agent.cue").OK().Says("wrote packages/api/.agentspec/")
		})
	}
}

func TestTheReadmesRun(t *testing.T) {
	t.Parallel()
	p := reader(t)
	p.Write("agent.cue", blocks(t, "README.md", "cue")[0])
	p.Sh("echo sk-ant-api03-example | agentspec login claude --no-keyring; agentspec trust")
	steps := strings.Split("\n"+blocks(t, "README.md", "console")[0], "\n$ ")[1:]
	for _, step := range steps {
		command, want, _ := strings.Cut(step, "\n")
		if got := p.Sh(command + " 2>&1"); strings.TrimSpace(got) != strings.TrimSpace(want) {
			t.Errorf("%s prints\n%s\nand the README says\n%s", command, got, want)
		}
	}
}

// A sitting is what it takes to type the commands of a page.
type sitting struct {
	spec, first string
	before      map[string]string // a script for each line that holds the key
	input       map[string]string // likewise, what is typed into it
}

var sittings = map[string]sitting{
	"docs/agents.md": {
		spec: `agent: "claude"`, first: "agentspec trust; agentspec trust --agent codex",
		input: map[string]string{"login": "sk-ant-api03-example\n"},
	},
	"docs/activity.md": {spec: `agent: "claude"`, first: "echo sk-ant-api03-example | agentspec login claude; agentspec trust; echo 'echo Done.' >>~/bin/claude"},
	"docs/tutorial.md": {spec: `agent: "claude"`, first: "agentspec trust", input: map[string]string{"login": "sk-ant-api03-example\n"}},
	"docs/cue.md":      {},
	"docs/allowing.md": {first: "agentspec run --name 3 -- true"},
	"docs/apply.md":    {first: "agentspec run --name 3 -- touch new", before: map[string]string{"--again": "agentspec apply; rm new"}},
	"docs/checkpoints.md": {
		spec: `agent: "claude", path: ["/workspace/tools"]`,
		first: `echo sk-ant-api03-example | agentspec login claude; agentspec trust; mkdir tools; ln -s /bin/true tools/make
			agentspec run --name 3 -- touch 1; for n in 2 3 4; do agentspec run --resume 3 -- touch $n; done`,
	},
	"docs/containers.md": {
		spec:  `containers: images: ["postgres:17"], path: ["/workspace/tools"]`,
		first: "agentspec trust; mkdir tools; ln -s /bin/true tools/go",
	},
	"docs/runs.md": {
		spec: `command: ["sh", "-c", "while [ -e stay ]; do sleep 0.1; done"]`, first: "touch stay; mkdir ~/.ssh",
		input: map[string]string{"attach": "\x1d"},
		before: map[string]string{
			" wait ":        "agentspec exec fix -- rm stay || :",
			"ssh-config":    "agentspec discard fix; agentspec run -d --name fix",
			"ssh agentspec": `printf '#!/bin/sh\n/usr/bin/ssh -F %s/.ssh/config "$@" true && agentspec stop fix\n' ~ >~/bin/ssh; chmod +x ~/bin/ssh; sed -i s/agentspec-repo-/agentspec-myrepo-/ ~/.ssh/config`,
		},
	},
	"docs/services.md": {spec: `services: db: {image: "host", command: ["sleep", "600"], ready: ["true"]}`},
	"docs/files.md":    {first: `touch design.pdf; agentspec run --name 3 -- sh -c 'mkdir test-results; touch test-results/shot.png'`},
	"docs/one-offs.md": {
		spec:  `path: ["/workspace/tools"]`,
		first: `echo sk-ant-api03-example | agentspec login claude; echo A=b >.env; mkdir ../data tools; ln -s /bin/true tools/npm`,
		before: map[string]string{
			"--image": `mkdir -p ~/bin; [ -e ~/bin/claude ] || cp /bin/true ~/bin/claude; agentspec discard; rm agent.cue`,
		},
	},
	"docs/bulk.md": {
		spec:  `agent: "claude", path: ["/workspace/tools"]`,
		first: `echo sk-ant-api03-example | agentspec login claude; agentspec trust; printf 'one\ntwo\n' >tasks.txt; mkdir tools; ln -s /bin/true tools/go`,
	},
	"docs/review.md": {
		spec:  `agent: "claude"`,
		first: "echo sk-ant-api03-example | agentspec login claude; agentspec lock; git add -A; git commit -qm agent; git update-ref refs/remotes/origin/main HEAD",
	},
	"docs/import.md": {
		first: `rm agent.cue; echo '{"image": "debian:13"}' >.devcontainer/devcontainer.json
			echo 'services: {web: {image: "debian:13"}, db: {image: postgres}}' >compose.yaml; echo 'services: {web: {environment: [A=b]}}' >compose.dev.yaml`,
	},
}

// untyped are the pages whose commands take more than a scratch repository, and the test that covers them.
var untyped = map[string]string{
	"README.md": "test/packages", "docs/install.md": "test/packages", "docs/kubernetes.md": "test/conformance",
	"docs/targets.md": "scripts/setup.sh, which fetches its kernel in the same way", "docs/performance.md": "they are the tests",
}

func TestCommandsWork(t *testing.T) {
	if testenv.SecondHalf() {
		t.Skip("ssh does not run for a user who has no account; the commands were typed in root's half")
	}
	for _, page := range pages(t) {
		typed := strings.Join(blocks(t, page, "sh"), "")
		s, known := sittings[page]
		if typed != "" && !known && untyped[page] == "" {
			t.Errorf("nothing runs the commands of %s", page)
		}
		if !known {
			continue
		}
		t.Run(page, func(t *testing.T) {
			t.Parallel()
			p := reader(t)
			p.Spec(s.spec + "\ntargets: [\"runc\"]")
			p.Sh(s.first)
			t.Cleanup(func() { p.Agentspec("stop") })
			for line := range strings.Lines(typed) {
				cmd := p.Command("sh", "-c", line)
				if strings.HasPrefix(line, "agentspec attach fix") {
					cmd = p.Command("script", "-qec", line, "/dev/null") // it takes a terminal to detach
				}
				cmd.Stdin = strings.NewReader(forLine(s.input, line))
				p.Sh(forLine(s.before, line))
				p.Start(cmd).Wait().OK()
			}
		})
	}
}

func forLine(values map[string]string, line string) (value string) {
	for key, v := range values {
		if strings.Contains(line, key) {
			value = fmt.Sprint(value, v)
		}
	}
	return value
}
