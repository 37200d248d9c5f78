package spec

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/internal/eval"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
)

// ConfigName is the user's own file, in agentspec's configuration directory.
const ConfigName = "config.cue"

var quotedValue = regexp.MustCompile(`, not ".*`)

// A Config is the user's own configuration.
type Config struct {
	Secrets   map[string]plan.SecretSource // by name, with real paths
	Clipboard bool                         // a sandbox's output may use the terminal's clipboard
	Notify    Notify

	NPMRegistry   string
	LockedMirrors bool // the user's own mirrors do not take the place of the lock's

	agents map[string]agentFields
	grants map[diag.Field]grantFields
	repos  map[diag.Field]string // the real directory in which each of grants holds; empty for everywhere
	src    *diag.Source

	copyAgentSettings bool
	home              string

	repoKeys map[diag.Field]string // how each of repos is spelled
}

// Notify says how the user is told that a run wants them. The type of that name in package compiler describes the fields.
type Notify struct {
	Terminal bool
	Command  []string
	Dir      string
}

// LoadConfig reads the configuration in dir, if there is one. Mistakes in it are an error of type [diag.List].
func LoadConfig(ctx context.Context, dir, home string) (Config, error) {
	config := Config{Secrets: map[string]plan.SecretSource{}, Notify: Notify{Terminal: true}}
	data, err := fsutil.ReadRegular(fsutil.RealPath(filepath.Join(dir, ConfigName)), MaxSize)
	if errors.Is(err, fs.ErrNotExist) {
		return config, nil
	}
	if err != nil {
		return config, err
	}
	return CompileConfig(ctx, dir, home, data)
}

// CompileConfig is [LoadConfig] for the text that the file would have.
func CompileConfig(ctx context.Context, dir, home string, data []byte) (Config, error) {
	config := Config{Secrets: map[string]plan.SecretSource{}}
	path := filepath.Join(dir, ConfigName)
	var fields struct {
		Secrets map[string]struct {
			From    sourceFields
			Refresh *string
		}
		Grants   grantFields
		Repos    map[string]grantFields
		Agents   map[string]agentFields
		Terminal struct{ Clipboard bool }
		Notify   Notify

		CopyAgentSettings bool
		NPMRegistry       string
		Mirrors           string
	}
	src := diag.NewSource(path, string(fsutil.DecodeText(data)))
	result, err := eval.Decode(ctx, eval.Config, src, &fields)
	if err != nil {
		return config, err
	}
	c := &checker{src: src, diags: result.Diagnostics}
	for name, s := range fields.Secrets {
		f := diag.Field("secrets").Key(name)
		source := c.source(f.Key("from"), name, s.From)
		if source.File != "" {
			source.File = hostPath(source.File, dir, home)
		}
		if s.Refresh != nil {
			source.Refresh = c.duration(f.Key("refresh"), *s.Refresh)
		}
		config.Secrets[name] = source
	}
	config.src = src
	config.home = home
	config.copyAgentSettings = fields.CopyAgentSettings
	config.agents = fields.Agents
	config.NPMRegistry = fields.NPMRegistry
	config.LockedMirrors = fields.Mirrors == "lock"
	config.Clipboard = fields.Terminal.Clipboard
	config.Notify = fields.Notify
	config.Notify.Dir = dir
	c.notifyCommand(fields.Notify.Command)
	config.grants = map[diag.Field]grantFields{"grants": fields.Grants.from(dir)}
	config.repos = map[diag.Field]string{}
	config.repoKeys = map[diag.Field]string{}
	for repo, grants := range fields.Repos {
		f := diag.Field("repos").Key(repo)
		if !filepath.IsAbs(repo) && !strings.HasPrefix(repo, "~/") {
			c.report(src.AtLabel(f, fmt.Sprintf("%q is not a directory's full path", repo), `start it with "/" or "~/"`))
		}
		config.grants[f] = grants.from(dir)
		config.repos[f] = hostPath(repo, dir, home)
		config.repoKeys[f] = repo
	}
	for name, agent := range fields.Agents {
		if f := diag.Field("agents").Key(name); agent.Name != "" && agent.Name != name {
			c.report(src.AtValue(f.Key("name"), fmt.Sprintf("%s has another name", f), "remove it: here, the label is the name"))
		}
		for credential := range agent.Credentials { // login names files after them
			c.secretName(diag.Field("agents").Key(name).Key("credentials").Key(credential), credential)
		}
	}
	for i, d := range c.diags { // someone may have pasted a value where its source belongs
		c.diags[i].Source = ""
		c.diags[i].Message = quotedValue.ReplaceAllString(d.Message, "")
	}
	return config, c.diags.Err()
}

func (c *checker) notifyCommand(words []string) {
	f := diag.Field("notify").Key("command")
	if words != nil && (len(words) == 0 || words[0] == "") {
		c.report(c.src.AtValue(f, "notify.command names no program", `for example:  ["./notify.sh"]`))
	}
	for i, word := range words {
		c.argument(f.Index(i), word)
	}
}

// grantFields is a #Grants of config.cue.
type grantFields struct {
	Env     map[string]string
	Mounts  map[string]mountFields
	Secrets map[string]secretFields
	Egress  EgressFields
	loginFields
}

// from makes the relative host paths absolute, starting at dir. They would otherwise start at the workspace.
func (g grantFields) from(dir string) grantFields {
	absolute := func(p string) string {
		if p == "" || strings.ContainsAny(p[:1], "/~$") {
			return p
		}
		return filepath.Join(dir, p)
	}
	for at, m := range g.Mounts {
		m.Source = absolute(m.Source)
		g.Mounts[at] = m
	}
	for _, s := range g.Secrets {
		if s.From != nil {
			s.From.File = absolute(s.From.File)
			s.From.Dotenv = absolute(s.From.Dotenv)
		}
	}
	return g
}

// AgentNames lists the presets and the user's own agents.
func (c Config) AgentNames() []string {
	return slices.Sorted(maps.Keys(merged(builtIn().Agents, c.agents)))
}

// agent returns what a name means, and the field that says most about it. own is the spec's agent, if it has one.
func (c Config) agent(name string, own *agentFields) (agentFields, diag.Field, error) {
	in := builtIn().Agents[name]
	f := diag.Field("--agent")
	if own != nil && own.Name == name {
		in = own.mergedOver(in)
		f = agentField
	}
	if personal, ok := c.agents[name]; ok {
		personal.Args = slices.Concat(in.Args, personal.Args)
		in = personal.mergedOver(in)
		f = diag.Field("agents").Key(name)
	}
	in.Name = name
	if in.Commands == nil {
		return in, f, advice.Errorf(unknownAgentHint(name, c.AgentNames()), "unknown agent %q", name)
	}
	return in, f, nil
}

// Credentials returns the credentials of a built-in agent or of the user's own, by name.
func (c Config) Credentials(agent string) (map[string]Credential, error) {
	in, f, err := c.agent(agent, nil)
	if err != nil {
		return nil, err
	}
	if in.Via == nil || in.Via.Gateway == nil {
		return merged(in.Credentials, builtIn().Via[agent][viaChatGPT].Credentials), nil
	}
	check := &checker{src: c.src}
	in, _ = check.via(f.Key("via"), in)
	return in.Credentials, check.diags.Err()
}

// grantsFor lists the fields of the grants that hold in a workspace, the most general first.
func (c Config) grantsFor(workspace string) []diag.Field {
	fields := slices.DeleteFunc(slices.Sorted(maps.Keys(c.grants)), func(f diag.Field) bool {
		return c.repos[f] != "" && !fsutil.Within(workspace, c.repos[f])
	})
	slices.SortStableFunc(fields, func(a, b diag.Field) int { return cmp.Compare(len(c.repos[a]), len(c.repos[b])) })
	return fields
}
