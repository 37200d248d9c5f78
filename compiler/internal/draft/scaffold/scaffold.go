// Package scaffold drafts a first spec for a repository: from its dev container
// or Compose file if it has one, and else from the languages that it uses.
package scaffold

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/internal/draft"
	"github.com/agentspec/agentspec/compiler/internal/draft/importer"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/program"
	"github.com/agentspec/agentspec/internal/base/text"
)

// NoAgent asks for a spec that names none.
const NoAgent = "none"

// Options say what the user has decided already.
type Options struct {
	Dir       string // the workspace, a real path
	Home      string
	Image     string // if it is set, nothing is imported and nothing is assumed of its programs
	Agent     string
	Variables map[string]string // for the files that are imported
}

func (o Options) importing(file string) importer.Options {
	return importer.Options{Files: []string{file}, SpecDir: o.Dir, Home: o.Home, Variables: o.Variables}
}

// agents lists the presets, each called as its program is, in the order in which they are looked for.
var agents = []string{"claude", "codex", "gemini", "opencode", "aider", "copilot", "pi"}

// Spec drafts a spec. tell is given what the user should know of how it came about.
func Spec(ctx context.Context, o Options, tell func(string)) (*draft.Draft, error) {
	repo := openRepository(ctx, o.Dir)
	languages := repo.languages()
	d := imported(ctx, o, len(languages) > 0, tell)
	l := language{image: library + "debian:stable"}
	if len(languages) > 0 {
		l = languages[0]
	}
	switch {
	case !d.At("image").Empty():
		repo.installNodeModules(d)
	case o.Image == "host", o.Image == "" && len(languages) == 0:
		onHost(d, l)
	case o.Image != "":
		d.At("image").Set(o.Image).Comment = imageComment
	default:
		tell("found " + l.name)
		forLanguage(d, l, languages[1:])
	}
	repo.addPrivatePackages(ctx, d, l, o.Home, tell)
	if o.Image == "" && l.preset != "" {
		d.At("egress").Comment = "The agent can fetch packages, and publish none. agentspec allow HOST adds a host."
		d.At("egress", "presets").Append(l.preset)
	}
	installed := slices.DeleteFunc(slices.Clone(agents), func(name string) bool {
		_, err := program.Find(name)
		return err != nil
	})
	if o.Agent == "" && len(installed) > 0 {
		o.Agent = installed[0]
		tell("found " + text.Join(installed, "and"))
	}
	if o.Agent != "" && o.Agent != NoAgent {
		d.At("command").Clear()
		d.At("agent").Set(o.Agent).Comment = "What agentspec run starts. Its API hosts and credentials need your approval."
	}
	grantSudo(d)
	history := proposeHistory(ctx, d, o.Dir)
	d.Closing = history + repo.proposeEnvFile(tell) + suggestions(d, l)
	return d, d.Settle(ctx)
}

// grantSudo lets the agent install packages. A spec with the host's programs gets that only if it needs approval
// for its agent anyway, and not on a Mac, where its target has no root.
func grantSudo(d *draft.Draft) {
	hasHostImage := d.At("image").Is("host")
	if hasHostImage && (runtime.GOOS == "darwin" || d.At("agent").Empty()) {
		return
	}
	d.At("sudo").SetCUE("true").Comment = "sudo gives root in the sandbox alone. To install packages, allow their hosts, as with the preset debian."
}

// imported returns the draft for the repository's own container, or one with no image.
func imported(ctx context.Context, o Options, hasLanguage bool, tell func(string)) *draft.Draft {
	fresh := &draft.Draft{Heading: draft.Heading}
	files := importer.Find(o.Dir)
	if o.Image != "" || len(files) == 0 {
		return fresh
	}
	name, _ := filepath.Rel(o.Dir, files[0])
	spec, err := importer.Import(ctx, o.importing(files[0]))
	switch {
	case err != nil && !choiceOfService(err):
		tell(fmt.Sprintf("warning: %s is not used: %v; see  agentspec import %s", name, err, text.Shell(name)))
		if files[0] == importer.FindCompose(o.Dir) {
			return fresh
		}
	case err != nil:
		tell(fmt.Sprintf("no service of %s is the obvious one to work in; to choose one, see  agentspec import %s", name, text.Shell(name)))
	case !spec.ForCode && (hasLanguage || spec.OnHost): // It has only what the application talks to.
	default:
		tell("found " + name)
		if !spec.Compose {
			addServices(ctx, spec.Draft, o, tell)
		}
		return spec.Draft
	}
	addServices(ctx, fresh, o, tell)
	return fresh
}

func choiceOfService(err error) bool {
	a, ok := errors.AsType[*advice.Error](err)
	return ok && a.Option == advice.Service
}

// addServices gives a draft the services of the repository's Compose file, as an application on the host finds them.
func addServices(ctx context.Context, d *draft.Draft, o Options, tell func(string)) {
	file := importer.FindCompose(o.Dir)
	if file == "" {
		return
	}
	name := filepath.Base(file)
	err := importer.AddServices(ctx, d, o.importing(file))
	if err != nil {
		tell(fmt.Sprintf("warning: the services of %s are left out: %v", name, err))
	} else if !d.At("services").Empty() {
		tell("found the services of " + name)
	}
}

const (
	imageComment   = "The sandbox's root file system. agent.lock pins it by digest."
	commandComment = "What agentspec run starts when it is given no command."
)

func onHost(d *draft.Draft, l language) {
	d.At("image").Set("host").Comment = fmt.Sprintf(`"host" is this machine's programs, read-only, and needs no download. `+
		`For the same tools on every machine, name an image, such as %q.`, l.image)
	if _, err := os.Stat("/bin/bash"); err == nil {
		d.At("command").SetCUE(`["bash"]`).Comment = commandComment
	}
	d.At("path").Append(toolPath(l.program)...)
}

func forLanguage(d *draft.Draft, l language, others []language) {
	image := d.At("image").Set(l.image)
	image.Comment = imageComment
	for _, other := range others {
		image.Comment += fmt.Sprintf(" It may lack %s, which is used here too; add that in setup.", other.name)
	}
	d.At("command").SetCUE(`["bash"]`).Comment = commandComment
	d.At("path").Append(l.path...)
	writePrepare(d, l)
}

func writePrepare(d *draft.Draft, l language) {
	prepare := d.At("prepare")
	prepare.Comment = "Runs in the workspace before the agent, and again only when the manifests change."
	prepare.At("run").Append(l.prepare...)
	prepare.At("egress", "presets").Append(l.preset)
}

// proposeEnvFile returns, as a comment, the grant of an ignored .env. That may hold any secret, so it is for the user to make.
func (r repository) proposeEnvFile(tell func(string)) string {
	if !r.ignored[".env"] {
		return ""
	}
	tell("git ignores .env, so the sandbox has no copy of it; the end of the spec says how to give it one")
	return "// A copy of the ignored .env. The agent can then read all that it holds.\n// workspace: include: [\".env\"]\n\n"
}

// suggestions returns, as comments, the fields that the spec lacks and that most come to need.
func suggestions(d *draft.Draft, l language) string {
	var blocks []string
	for _, s := range []struct{ field, about, value string }{
		{"agent", "A coding agent for agentspec run to start. Remove command to use it.", `"claude"`},
		{"env", "No variable of the host reaches the sandbox. Values here are literal.", `CI: "1"`},
		{
			"workspace",
			"The agent works on a copy of this directory, without the files that git ignores. To keep more out:",
			`exclude: ["fixtures/customers/**"]`,
		},
		{
			"mounts",
			"Other files of the host. Each user approves these once, with agentspec trust.",
			`"/data": {source: "~/datasets/small", mode: "ro"}`,
		},
		{
			"egress",
			"The sandbox has no network but what is listed here; agentspec allow HOST adds a host.",
			fmt.Sprintf(`{presets: [%q], hosts: "api.example.org": {}}`, cmp.Or(l.preset, "github")),
		},
		{
			"secrets",
			"The sandbox gets a placeholder, which becomes the host's variable only in requests to these hosts.",
			`EXAMPLE_TOKEN: broker: hosts: ["api.example.org"]`,
		},
		{"limits", "Bounds on the whole sandbox.", `{cpus: 2, memory: "4GiB", pids: 1024, time: "2h"}`},
		{
			"targets",
			"What agentspec build writes, and the order in which run looks for one installed.",
			`["gvisor", "runc", "crun"]`,
		},
	} {
		// An imported spec has its notes to be read, and gets only the one that all need.
		if d.At(s.field).Empty() && (d.Heading == draft.Heading || s.field == "egress") {
			blocks = append(blocks, fmt.Sprintf("// %s\n// %s: %s\n", s.about, s.field, s.value))
		}
	}
	return strings.Join(blocks, "\n")
}
