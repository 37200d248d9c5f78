package compiler

import (
	"context"
	"encoding/json"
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
	"github.com/agentspec/agentspec/internal/fsutil"
)

// ConfigName is the user's own file, in agentspec's configuration directory.
const ConfigName = "config.cue"

var quotedValue = regexp.MustCompile(`, not ".*`)

// A Config is the user's own configuration.
type Config struct {
	Secrets map[string]plan.SecretSource // by name, with real paths

	agents map[string]agentFields
	grants map[diag.Field]grantFields
	repos  map[diag.Field]string // the real directory to which each of grants is confined, if it is
	src    *diag.Source
}

// LoadConfig reads the configuration in dir, if there is one. Mistakes in it are an error of type [diag.List].
func LoadConfig(ctx context.Context, dir, home string) (Config, error) {
	config := Config{Secrets: map[string]plan.SecretSource{}}
	path := filepath.Join(dir, ConfigName)
	data, err := fsutil.ReadRegular(fsutil.RealPath(path), maxSpecSize)
	if errors.Is(err, fs.ErrNotExist) {
		return config, nil
	} else if err != nil {
		return config, err
	}
	var fields struct {
		Secrets map[string]struct {
			From    sourceFields
			Refresh *string
		}
		Grants grantFields
		Repos  map[string]grantFields
		Agents map[string]agentFields
	}
	src := diag.NewSource(path, string(fsutil.DecodeText(data)))
	result, err := eval.Run(ctx, eval.Config, src)
	if err == nil && result.Spec != nil {
		err = json.Unmarshal(result.Spec, &fields)
	}
	if err != nil {
		return config, err
	}
	maps.Copy(src.Places, result.Places)
	c := &checker{src: src, diags: result.Diagnostics}
	for name, s := range fields.Secrets {
		f := diag.Field("secrets").Key(name)
		source := c.source(f.Key("from"), s.From)
		if source.File != "" {
			source.File = hostPath(source.File, dir, home)
		}
		if s.Refresh != nil {
			source.Refresh = c.duration(f.Key("refresh"), *s.Refresh)
		}
		config.Secrets[name] = source
	}
	config.src, config.agents = src, fields.Agents
	config.grants, config.repos = map[diag.Field]grantFields{"grants": fields.Grants.from(dir)}, map[diag.Field]string{}
	for repo, grants := range fields.Repos {
		f := diag.Field("repos").Key(repo)
		if !filepath.IsAbs(repo) && !strings.HasPrefix(repo, "~/") {
			c.report(src.AtLabel(f, fmt.Sprintf("%q is not a directory's full path", repo), `start it with "/" or "~/"`))
		}
		config.grants[f], config.repos[f] = grants.from(dir), hostPath(repo, dir, home)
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
		c.diags[i].Source, c.diags[i].Message = "", quotedValue.ReplaceAllString(d.Message, "")
	}
	return config, c.diags.Err()
}

// SecretSources returns where each secret of the Plan is read from, by name:
// what config binds it to, or else what the spec says, with its real path.
func (s *Spec) SecretSources(config Config, h Host) (map[string]plan.SecretSource, diag.List) {
	var diags diag.List
	sources := map[string]plan.SecretSource{}
	for _, secret := range s.Plan.AllSecrets() {
		source, bound := config.Secrets[secret.Name]
		if !bound {
			if source = secret.From; source.File != "" {
				source.File = s.HostPath(source.File, h.Home)
			}
		}
		holds := func(dir string) bool { return fsutil.Within(source.File, dir) }
		problem := ""
		switch {
		case !bound && slices.ContainsFunc(slices.Concat(h.Own, h.Repos, []string{"/proc", "/sys", "/dev/fd"}), holds):
			problem = "no spec may read there"
		case secret.Broker != nil && slices.ContainsFunc(s.Plan.Mounts, func(m plan.Mount) bool { return holds(s.HostPath(m.Source, h.Home)) }):
			problem = "a mount would show the value to the sandbox"
		}
		if problem != "" {
			diags = append(diags, s.Plan.Source.AtValue(secret.Field.Key("from"), fmt.Sprintf("%s cannot come from %v: %s", secret.Name, source, problem), "keep it in another file"))
		}
		if other, twice := sources[secret.Name]; twice && other.String() != source.String() {
			diags = append(diags, s.Plan.Source.AtLabel(secret.Field, secret.Name+" has two sources", "give the two secrets different names"))
		}
		sources[secret.Name] = source
	}
	return sources, diags
}
