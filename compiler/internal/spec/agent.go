package spec

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/internal/eval"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/lazy"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/fetch/pins"
)

// agentField is where a spec names its agent.
const agentField = diag.Field("agent")

// agentFields is an #Agent, or a name alone.
type agentFields struct {
	Name          string
	Version       string
	Args          []string
	Commands      *plan.AgentCommands
	Conversations string
	Env, Files    map[string]string
	Hosts         map[string]hostFields
	Credentials   map[string]Credential
	Install       *installFields
	Note          *plan.AgentNote
	Via           *viaFields
}

type installFields struct {
	NPM, Program     string
	Builds           map[plan.Build]string
	Run, Needs, With []string
	Egress           EgressFields
}

// A Credential is one of the secrets with which an agent can log in.
type Credential struct {
	Hosts   []string // the hosts that get its value
	Prefix  string   // the prefix of its values, if they have one
	Checked bool     // the agent takes no value without the prefix
	About   string
}

func (a *agentFields) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, &a.Name) == nil {
		return nil
	}
	type plain agentFields
	return json.Unmarshal(data, (*plain)(a))
}

// builtIn holds what the schema's data files define.
var builtIn = sync.OnceValue(func() (b struct {
	Agents          map[string]agentFields
	Presets         map[string]preset
	Via             map[string]map[viaKind]viaSettings // by agent
	GatewayRequests []string
	Own             map[string]ownFields // by agent
}) {
	if err := json.Unmarshal(eval.BuiltIn(), &b); err != nil {
		panic(err) // the schema is part of the program
	}
	return b
})

// IsPresetPackage reports whether a built-in agent is installed from the npm package of that name.
func IsPresetPackage(name string) bool {
	for _, a := range builtIn().Agents {
		if a.Install != nil && (name == a.Install.NPM || slices.Contains(a.Install.With, name) || slices.Contains(slices.Collect(maps.Values(a.Install.Builds)), name)) {
			return true
		}
	}
	return false
}

// mergedOver returns the fields of below, with those that a sets added or put in their place.
func (a agentFields) mergedOver(below agentFields) agentFields {
	if a.Args == nil {
		a.Args = below.Args
	}
	a.Version = cmp.Or(a.Version, below.Version)
	a.Conversations = cmp.Or(a.Conversations, below.Conversations)
	a.Commands = cmp.Or(a.Commands, below.Commands)
	a.Install = cmp.Or(a.Install, below.Install)
	a.Note = cmp.Or(a.Note, below.Note)
	a.Via = cmp.Or(a.Via, below.Via)
	a.Env = merged(below.Env, a.Env)
	a.Files = merged(below.Files, a.Files)
	a.Hosts = merged(below.Hosts, a.Hosts)
	a.Credentials = merged(below.Credentials, a.Credentials)
	return a
}

var agentName = lazy.Regexp(`^[a-z][a-z0-9_-]{0,31}$`)

// unknownAgentHint gives the hint for a name that is none of known.
func unknownAgentHint(name string, known []string) string {
	for _, k := range known {
		if slices.Contains(strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return !unicode.IsLetter(r) }), k) {
			name = k // as in "claude-code" or "@openai/codex"
		}
	}
	if guess, ok := text.Nearest(name, known); ok {
		return fmt.Sprintf("did you mean %q?", guess)
	}
	return "the agents are " + text.Join(known, "and") + "; docs/agents.md says how to define another"
}

// specAgent checks the spec's own agent.
func (c *checker) specAgent(p *plan.Plan, s specFields) {
	if s.Agent == nil {
		return
	}
	in := s.Agent.mergedOver(builtIn().Agents[s.Agent.Name])
	switch {
	case s.Command != nil:
		c.report(c.src.AtLabel("command", "the spec has both an agent and a command",
			`remove one; an agent's own arguments go in  agent: {name: "claude", args: [...]}`))
	case in.Name == "":
		c.report(c.src.AtLabel(agentField, "agent has no name", `for example:  agent: "claude"`))
	case in.Commands == nil:
		c.report(c.src.AtValue(agentField.Key("name"), fmt.Sprintf("unknown agent %q", in.Name),
			unknownAgentHint(in.Name, Config{}.AgentNames())))
	default:
		c.agent(p, agentField, in, slices.Collect(maps.Keys(s.Secrets)))
	}
}

// agent gives p an agent, with its egress rules and those of its credentials that are not among the secrets in own.
func (c *checker) agent(p *plan.Plan, f diag.Field, in agentFields, own []string) {
	if !agentName().MatchString(in.Name) {
		c.report(c.src.AtValue(f.Key("name"), fmt.Sprintf("%q cannot be an agent's name", in.Name),
			"use up to 32 small letters, digits and hyphens"))
	}
	if !c.agentCommands(f, in) {
		return
	}
	var login *plan.Secret
	if in.Via != nil {
		in, login = c.via(f.Key("via"), in)
	}
	a := &plan.Agent{Name: in.Name, Args: in.Args, Commands: *in.Commands, Env: in.Env, Files: map[string]string{}}
	p.Agent = a
	p.Command = a.Command("", "")
	for name, value := range in.Env {
		c.variable(f.Key("env").Key(name), name)
		c.argument(f.Key("env").Key(name), name+"="+value)
		if name == "HOME" {
			c.report(c.src.AtLabel(f.Key("env").Key(name), "an agent cannot move the home", "set HOME in the spec's own env"))
		}
	}
	for name, content := range in.Files {
		a.Files[c.inHome(f.Key("files").Key(name), name)] = content
	}
	if in.Conversations != "" {
		a.Conversations = c.inHome(f.Key("conversations"), in.Conversations)
	}
	if in.Note != nil {
		a.Note = c.agentNote(f.Key("note"), *in.Note)
	}
	a.Earlier = earlierAgent(a, in.Note)
	a.BuiltIn = builtInFields(f, in)
	c.presetHosts(runScope(p), egress.AgentPreset+in.Name, f.Key("hosts"), in.Hosts)
	if len(in.Credentials) > maxSecrets {
		c.report(c.src.AtLabel(f.Key("credentials"), fmt.Sprintf("there are more than %d credentials", maxSecrets),
			"remove some"))
		return
	}
	for _, name := range slices.Sorted(maps.Keys(in.Credentials)) {
		a.Credentials = append(a.Credentials, name)
		if _, set := p.Env[name]; !set && !slices.Contains(own, name) {
			c.credential(p, f.Key("credentials").Key(name), name, in.Credentials[name])
		}
	}
	if login != nil {
		a.Credentials = append(a.Credentials, login.Name)
		c.cloudLogin(p, *login)
	}
	if in.Install != nil {
		c.install(p, f, in)
	}
}

// builtInFields lists the parts of an agent that neither the spec nor the user has touched. Only its grants have the field f.
func builtInFields(f diag.Field, in agentFields) []diag.Field {
	preset := builtIn().Agents[in.Name]
	fields := slices.Concat(
		unchanged(f.Key("hosts"), in.Hosts, preset.Hosts),
		unchanged(f.Key("credentials"), in.Credentials, preset.Credentials),
		unchanged(agentField.Key("env"), in.Env, preset.Env),
		unchanged(agentField.Key("files"), in.Files, preset.Files),
	)
	if in.Commands == preset.Commands && in.Install == preset.Install && in.Note == preset.Note {
		fields = append(fields, agentField, agentField.Key("install").Key("run"))
	}
	return fields
}

func unchanged[V any](f diag.Field, all, preset map[string]V) (fields []diag.Field) {
	own := changed(all, preset)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if _, isOwn := own[name]; !isOwn {
			fields = append(fields, f.Key(name))
		}
	}
	return fields
}

func (c *checker) agentCommands(f diag.Field, in agentFields) bool {
	before := len(c.diags)
	for name, words := range map[string][]string{
		"interactive":    in.Commands.Interactive,
		"headless":       in.Commands.Headless,
		"resume":         in.Commands.Resume,
		"resumeHeadless": in.Commands.ResumeHeadless,
	} {
		at := f.Key("commands").Key(name)
		line := strings.Join(words, " ")
		headless := name == "headless" || name == "resumeHeadless"
		switch {
		case words == nil:
		case len(words) == 0 || words[0] == "" || strings.Contains(words[0], "${"):
			c.report(c.src.AtValue(at, fmt.Sprintf("%s names no program", at), `for example:  ["acme", "--yes"]`))
		case strings.Contains(line, plan.PromptParameter) != headless:
			c.report(c.src.AtValue(at, plan.PromptParameter+" belongs in the headless commands, and in no other",
				`for example:  headless: ["acme", "--task=${prompt}"]`))
		case strings.Contains(line, plan.ConversationParameter) && (in.Conversations == "" || !strings.HasPrefix(name, "resume")):
			c.report(c.src.AtValue(at, plan.ConversationParameter+" belongs in the commands that resume, and needs conversations",
				`for example:  conversations: "~/.acme/chats/*"`))
		}
		for i, word := range words {
			c.argument(at.Index(i), word)
		}
	}
	for i, arg := range in.Args {
		c.argument(f.Key("args").Index(i), arg)
	}
	return len(c.diags) == before
}

func (c *checker) agentNote(f diag.Field, in plan.AgentNote) plan.AgentNote {
	const maxFiles = 8
	if len(in.Files) > maxFiles {
		c.report(c.src.AtLabel(f.Key("files"), fmt.Sprintf("there are more than %d files for the note", maxFiles), "remove some"))
	}
	note := plan.AgentNote{OnlyLast: in.OnlyLast}
	for i, name := range in.Files {
		note.Files = append(note.Files, c.inHome(f.Key("files").Index(i), name))
	}
	return note
}

// inHome checks that a path lies below "~/", and returns it without that prefix.
func (c *checker) inHome(f diag.Field, written string) string {
	name, ok := strings.CutPrefix(cleanPath(written), "~/")
	if !ok || !filepath.IsLocal(name) || strings.ContainsFunc(name, unicode.IsControl) {
		c.report(c.src.AtLabel(f, fmt.Sprintf("%q is not within the sandbox's home", written), `start it with "~/"`))
	}
	return name
}

var placeholderPrefix = lazy.Regexp(`^[\w.-]{0,32}$`)

func (c *checker) credential(p *plan.Plan, f diag.Field, name string, in Credential) {
	if !c.secretName(f, name) {
		return
	}
	s := plan.Secret{
		Name:     name,
		From:     plan.SecretSource{Env: name},
		Optional: true,
		Broker:   c.brokerHosts(f.Key("hosts"), in.Hosts),
		Field:    f,
	}
	if in.Checked {
		s.Prefix = in.Prefix
	}
	if !placeholderPrefix().MatchString(s.Prefix) {
		c.report(c.src.AtValue(f.Key("prefix"), fmt.Sprintf("a placeholder cannot start with %q", s.Prefix),
			"use up to 32 letters, digits, dots, hyphens and underscores"))
	}
	p.Secrets = append(p.Secrets, s)
	if c.diags.Err() == nil && len(c.mirrored) == 0 {
		c.diags = append(c.diags, unreachableBrokers(c.src, []plan.Secret{s}, p.Egress)...)
	}
}

func (c *checker) install(p *plan.Plan, agent diag.Field, in agentFields) {
	const parameter = "${version}"
	f := agent.Key("install")
	from := *in.Install
	install := &p.Agent.Install
	*install = plan.Install{NPM: from.NPM, Version: in.Version, Builds: from.Builds, With: from.With, Program: from.Program, Needs: from.Needs}
	if in.Version != "" && !pins.IsVersion(in.Version) {
		c.report(c.src.AtValue(agent.Key("version"), fmt.Sprintf("%q is not one version", in.Version),
			`write it in full, such as "2.1.358", or leave it to agent.lock`))
	}
	switch {
	case from.NPM != "" && from.Run != nil:
		c.report(c.src.AtLabel(f, "install has both npm and run", "remove one"))
	case from.NPM != "":
		install.Version = cmp.Or(in.Version, "latest")
		if !pins.IsPackage(from.NPM) {
			c.report(c.src.AtValue(f.Key("npm"), fmt.Sprintf("%q is not the name of a package", from.NPM),
				"give the name alone; a version goes in  version"))
		}
		if _, err := path.Match(from.Program, ""); err != nil || !filepath.IsLocal(from.Program) {
			c.report(c.src.AtValue(f.Key("program"), "install needs the path of the executable within the package",
				`for example:  program: "bin/acme"`))
		}
		if !secretName().MatchString(strings.NewReplacer("-", "_", ".", "_").Replace(p.Agent.Program())) ||
			strings.HasPrefix(p.Agent.Program(), ".") {
			c.report(c.src.AtValue(agent.Key("commands"), fmt.Sprintf("a package cannot be installed as %q", p.Agent.Program()),
				"start the commands with a plain name"))
		}
	case from.Run != nil:
		steps := slices.Clone(from.Run)
		for i, step := range steps {
			steps[i] = strings.ReplaceAll(step, parameter, in.Version)
			if in.Version == "" && steps[i] != step {
				c.report(c.src.AtValue(f.Key("run").Index(i), "there is no version to put in place of "+parameter,
					`add one, as in  version: "1.2.3"`))
			}
		}
		c.phase(p, &install.Script, f, phaseFields{Run: steps, Egress: from.Egress})
	}
}
