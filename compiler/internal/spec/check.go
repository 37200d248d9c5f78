package spec

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
)

// specFields is an evaluated spec, as the schema shapes it.
type specFields struct {
	Image     imageFields
	Path      []string
	Agent     *agentFields
	Command   []string
	Env       map[string]string
	RunEnv    map[string]string
	Workspace plan.Workspace
	Mounts    map[string]mountFields
	Secrets   map[string]secretFields
	Egress    EgressFields
	Caches    []string
	loginFields
	Setup, Prepare phaseFields
	Services       map[string]serviceFields
	Containers     *containerFields
	Start          map[string]processFields
	Sudo           bool
	Ports          []json.Number
	Limits         LimitFields
	VM             vmFields
	Kubernetes     plan.Kubernetes
	Targets        []plan.Target
	Overrides      map[plan.Target]struct {
		Image *string
		Waive []plan.Requirement
	}
}

// machineTarget is the target whose override names the image of a whole machine.
const machineTarget = "tart"

// A checker makes a Plan, and reports what the schema cannot express.
type checker struct {
	root  string // workspace.root, against which the spec's paths are checked
	src   *diag.Source
	diags diag.List

	presets  map[string]preset // every preset; nil until one is needed, unless the evaluator gave them
	mirrored []preset          // the spec's presets that follow mirrors
}

func (c *checker) report(d diag.Diagnostic) { c.diags = append(c.diags, d) }

func (c *checker) plan(s specFields) *plan.Plan {
	c.root = c.workspaceRoot(s.Workspace.Root)
	p := &plan.Plan{
		Image:      c.anyImage("image", s.Image),
		Command:    s.Command,
		Env:        s.Env,
		Path:       c.path(s.Path, s.Env),
		Mounts:     c.mounts("mounts", s.Mounts),
		Egress:     egress.Rules{},
		PresetEnv:  map[string]string{},
		Ports:      c.ports("ports", s.Ports),
		Limits:     c.limits(s.Limits),
		VM:         c.vm(s.VM),
		Kubernetes: c.kubernetes(s.Kubernetes),
		Targets:    s.Targets,
		Overrides:  map[plan.Target]plan.Override{},
		Source:     c.src,
	}
	c.runEnv(p, s.RunEnv)
	c.caches(p, s.Caches)
	c.egress(runScope(p), s.Egress)
	p.Git = c.git("git", s.Git)
	c.clouds(runScope(p), s.loginFields)
	c.specAgent(p, s)
	c.secrets(p, runScope(p), s.Secrets)
	sortSecrets(p.Secrets)
	c.phase(p, &p.Setup, "setup", s.Setup)
	c.phase(p, &p.Prepare, "prepare", s.Prepare)
	c.command(s.Command)
	c.env("env", s.Env)
	p.Workspace = c.workspace(s.Workspace)
	c.services(p, s.Services)
	c.containers(p, s.Containers)
	p.Start = c.start(s.Start)
	p.Sudo = s.Sudo
	for i, t := range s.Targets {
		if slices.Index(s.Targets, t) < i {
			c.report(c.src.AtValue(diag.Field("targets").Index(i), fmt.Sprintf("target %s is listed twice", t), "remove one"))
		}
	}
	for t, o := range s.Overrides {
		override := plan.Override{Waive: slices.Compact(slices.Sorted(slices.Values(o.Waive)))}
		if o.Image != nil {
			override.Image = new(c.image(diag.Field("overrides").Key(string(t)).Key("image"), *o.Image))
			if t == machineTarget && override.Image.Kind == plan.RegistryImage {
				override.Image.Kind = plan.MachineImage
			}
		}
		p.Overrides[t] = override
	}
	return p
}

// maxArgument is the kernel's limit on one argument or variable (MAX_ARG_STRLEN).
const maxArgument = 128 << 10

// argument checks a string that is passed to execve.
func (c *checker) argument(f diag.Field, s string) {
	switch {
	case strings.ContainsRune(s, 0):
		c.report(c.src.AtValue(f, fmt.Sprintf("%s holds a NUL character", f), "remove it: no program can be given one"))
	case len(s) >= maxArgument:
		c.report(c.src.AtValue(f, fmt.Sprintf("%s is longer than the %d KiB that Linux allows", f, maxArgument>>10),
			"keep the text in a file"))
	}
}

func (c *checker) command(args []string) { c.commandAt("command", args) }

// commandAt checks a program and its arguments, if the field is set.
func (c *checker) commandAt(field diag.Field, args []string) {
	label := field[strings.LastIndex(string(field), ".")+1:]
	switch {
	case args == nil:
	case len(args) == 0 || args[0] == "":
		c.report(c.src.AtValue(field, fmt.Sprintf("%s names no program", label),
			fmt.Sprintf(`for example:  %s: ["make", "test"]`, label)))
	case len(args) == 1 && strings.Contains(args[0], " ") && !strings.HasPrefix(args[0], "/"):
		c.report(c.src.AtValue(field.Index(0), fmt.Sprintf("%q is taken as the name of one program", args[0]),
			fmt.Sprintf(`give each word its own string, or use a shell:  %s: ["sh", "-c", %q]`, label, args[0])).AsWarning())
	}
	for i, arg := range args {
		c.argument(field.Index(i), arg)
	}
}

var (
	variableName      = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_.-]*$`)
	variableReference = regexp.MustCompile(`\$\{[A-Za-z_][^}]*\}|\$[A-Z_][A-Z0-9_]+`)
)

// variable checks the name of an environment variable that the spec sets.
func (c *checker) variable(f diag.Field, name string) {
	switch {
	case !variableName.MatchString(name):
		c.report(c.src.AtLabel(f, fmt.Sprintf("%q is not a variable name", name),
			"use letters, digits and underscores, and no digit first"))
	case strings.HasPrefix(name, "AGENTSPEC_"):
		c.report(c.src.AtLabel(f, "names that start with AGENTSPEC_ are set by agentspec", "choose another name"))
	}
}

func (c *checker) env(base diag.Field, env map[string]string) {
	for _, name := range slices.Sorted(maps.Keys(env)) {
		f := base.Key(name)
		value := env[name]
		c.variable(f, name)
		c.argument(f, name+"="+value)
		if name == "HOME" && (!strings.HasPrefix(value, "/") || strings.ContainsAny(value, ":\n")) {
			c.report(c.src.AtValue(f, "HOME must be an absolute path with no colon", `for example:  HOME: "/home/agent"`))
		} else if ref := variableReference.FindString(value); ref != "" {
			c.report(c.src.AtValue(f, ref+" is not expanded: values in env are literal",
				"write the value out in full").AsWarning())
		}
	}
}

// runEnv adds to the Plan's variables those that setup and prepare do not get.
func (c *checker) runEnv(p *plan.Plan, env map[string]string) {
	const field = diag.Field("runEnv")
	if len(env) == 0 {
		return
	}
	c.env(field, env)
	p.RunOnly = slices.Sorted(maps.Keys(env))
	for _, name := range p.RunOnly {
		if _, set := p.Env[name]; set {
			c.report(c.src.AtLabel(field.Key(name), name+" is also in env", "remove one"))
		} else if name == "HOME" || name == "PATH" {
			c.report(c.src.AtLabel(field.Key(name), name+" must be the same for setup, prepare and the command", "move it to env"))
		}
	}
	all := maps.Clone(env)
	maps.Copy(all, p.Env)
	p.Env = all
}

// patterns checks a list of patterns in gitignore syntax.
func (c *checker) patterns(f diag.Field, patterns []string) {
	for i, pattern := range patterns {
		// Each of these would match nothing, and so leave in what was to be kept out.
		var problem, hint string
		switch {
		case strings.TrimSpace(pattern) == "":
			problem = "is empty"
			hint = "remove it"
		case strings.ContainsAny(pattern, "\n\r\x00"):
			problem = "holds a line break or NUL"
			hint = "give each pattern a string of its own"
		case strings.HasPrefix(pattern, "#"):
			problem = "is a comment in gitignore syntax"
			hint = fmt.Sprintf("write %q", `\`+pattern)
		case strings.HasPrefix(pattern, "./"):
			problem = "matches nothing in gitignore syntax"
			hint = fmt.Sprintf("write %q", pattern[1:])
		case strings.HasPrefix(pattern, "../") && !c.withinRoot(pattern), strings.HasPrefix(pattern, "~/"):
			problem = "lies outside the workspace"
			hint = "remove it: only files of the workspace are copied"
		default:
			continue
		}
		c.report(c.src.AtValue(f.Index(i), fmt.Sprintf("the pattern %q %s", pattern, problem), hint))
	}
}

// path checks the directories for PATH. Unless the spec places the image's own PATH among them, it comes last.
func (c *checker) path(dirs []string, env map[string]string) []string {
	if _, set := env["PATH"]; set && len(dirs) > 0 {
		c.report(c.src.AtLabel("path", "path has no effect, since env sets PATH", "remove one"))
	}
	for i, dir := range dirs {
		if dir != plan.OwnPath && (!path.IsAbs(dir) && !strings.HasPrefix(dir, "~/") || strings.ContainsAny(dir, ":$\x00")) {
			c.report(c.src.AtValue(diag.Field("path").Index(i), fmt.Sprintf("%q is not a directory for PATH", dir),
				`give each its own string, from "/" or "~/", with no variable`))
		}
	}
	if len(dirs) == 0 {
		return nil
	}
	if !slices.Contains(dirs, plan.OwnPath) {
		dirs = append(dirs, plan.OwnPath)
	}
	return dirs
}
