package spec

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/lazy"
	"github.com/agentspec/agentspec/internal/base/text"
)

// OpenAIKey is the credential in whose place codex can use a ChatGPT plan.
const OpenAIKey = "OPENAI_API_KEY"

// The names of the secrets for a model in a cloud. They are apart from the spec's aws and gcloud, which may have another profile.
const (
	bedrockSecret = "AWS_BEDROCK"
	vertexSecret  = "GOOGLE_VERTEX"
)

// localModelHost is the name by which a sandbox reaches a gateway on the host's loopback.
const localModelHost = "local-model.test"

// A viaKind is one of the fields of an agent's via.
type viaKind string

const (
	viaGateway viaKind = "gateway"
	viaBedrock viaKind = "bedrock"
	viaVertex  viaKind = "vertex"
	viaChatGPT viaKind = "chatgpt"
)

type viaFields struct {
	Gateway *gatewayFields
	Bedrock *struct{ Region, Profile string }
	Vertex  *struct{ Project, Region string }
	ChatGPT *struct{}
}

type gatewayFields struct{ URL, Key, Model string }

// viaSettings is an entry of schema/via.cue.
type viaSettings struct {
	Args        []string
	Env, Files  map[string]string
	Hosts       map[string]hostFields
	Credentials map[string]Credential
	WithModel   *viaSettings
	NeedsModel  bool
}

func (v viaFields) kinds() (kinds []viaKind) {
	for kind, set := range map[viaKind]bool{
		viaGateway: v.Gateway != nil, viaBedrock: v.Bedrock != nil, viaVertex: v.Vertex != nil, viaChatGPT: v.ChatGPT != nil,
	} {
		if set {
			kinds = append(kinds, kind)
		}
	}
	return kinds
}

// via returns an agent with the settings, hosts and credentials of its other way to a model. For a cloud, login is the secret that it needs.
func (c *checker) via(f diag.Field, in agentFields) (_ agentFields, login *plan.Secret) {
	kinds := in.Via.kinds()
	if len(kinds) != 1 {
		c.report(c.src.AtValue(f, "via must name exactly one way to a model", `for example:  via: gateway: url: "https://llm.corp.example"`))
		return in, nil
	}
	kind := kinds[0]
	f = f.Key(string(kind))
	settings, known := builtIn().Via[in.Name][kind]
	if !known && kind != viaGateway {
		c.report(c.src.AtLabel(f, fmt.Sprintf("agent %s cannot go via %s", in.Name, kind), "use "+agentsVia(kind)+", or a gateway"))
		return in, nil
	}
	var parameters []string
	switch via := in.Via; kind {
	case viaGateway:
		parameters = c.gateway(f, *via.Gateway, &settings)
	case viaBedrock:
		s, _ := c.awsSecret(bedrockSecret, f, awsFields{Services: []string{"bedrock"}, Regions: []string{via.Bedrock.Region}, Profile: via.Bedrock.Profile})
		login = &s
		settings.Env = merged(awsEnv(via.Bedrock.Region), settings.Env)
		parameters = []string{"${region}", via.Bedrock.Region}
	case viaVertex:
		c.googleProject(f.Key("project"), cmp.Or(via.Vertex.Project, "(none)"))
		c.cloudNames(f.Key("region"), []string{via.Vertex.Region}, awsRegion, `"us-east5"`)
		login = new(googleSecretAt(vertexSecret, f))
		parameters = []string{"${region}", via.Vertex.Region, "${project}", via.Vertex.Project, "${endpoint}", vertexHost(via.Vertex.Region)}
	case viaChatGPT:
	}
	fill := strings.NewReplacer(parameters...)
	if login != nil {
		for _, host := range slices.Sorted(maps.Keys(settings.Hosts)) {
			login.Broker = append(login.Broker, egress.Pattern(fill.Replace(host)))
		}
	}
	return in.withVia(settings, fill), login
}

func agentsVia(kind viaKind) string {
	var names []string
	for name, kinds := range builtIn().Via {
		if _, has := kinds[kind]; has {
			names = append(names, name)
		}
	}
	return text.Join(slices.Sorted(slices.Values(names)), "or")
}

func vertexHost(region string) string {
	switch region {
	case "global":
		return "aiplatform.googleapis.com"
	case "us", "eu":
		return "aiplatform." + region + ".rep.googleapis.com"
	}
	return region + "-aiplatform.googleapis.com"
}

// withVia puts settings in the place of the preset's, and fills in their parameters. What a spec or config.cue has changed stays.
func (a agentFields) withVia(settings viaSettings, fill *strings.Replacer) agentFields {
	preset := builtIn().Agents[a.Name]
	a.Env = merged(merged(preset.Env, settings.Env), changed(a.Env, preset.Env))
	a.Files = merged(merged(preset.Files, settings.Files), changed(a.Files, preset.Files))
	for _, texts := range []map[string]string{a.Env, a.Files} {
		for name, value := range texts {
			texts[name] = fill.Replace(value)
		}
	}
	// No template may go on naming a credential that is gone.
	for name := range preset.Credentials {
		for file, content := range a.Files {
			if _, stays := settings.Credentials[name]; !stays {
				a.Files[file] = regexp.MustCompile(`\$\{`+name+`(:\d+)?\}`).ReplaceAllString(content, "")
			}
		}
	}
	a.Args = filled(fill, slices.Concat(settings.Args, a.Args))
	a.Credentials = merged(settings.Credentials, changed(a.Credentials, preset.Credentials))
	a.Hosts = changed(a.Hosts, preset.Hosts)
	for host, fields := range settings.Hosts {
		fields.Requests = filled(fill, fields.Requests)
		if _, own := a.Hosts[fill.Replace(host)]; !own {
			a.Hosts[fill.Replace(host)] = fields
		}
	}
	return a
}

// changed returns the entries of all that the preset does not have as they are.
func changed[V any](all, preset map[string]V) map[string]V {
	own := merged(all, nil)
	maps.DeleteFunc(own, func(name string, v V) bool {
		original, inPreset := preset[name]
		return inPreset && reflect.DeepEqual(v, original)
	})
	return own
}

func filled(fill *strings.Replacer, texts []string) (all []string) {
	for _, s := range texts {
		all = append(all, fill.Replace(s))
	}
	return all
}

// These are put into JSON and TOML as they are.
var (
	modelName   = lazy.Regexp(`^(\w[\w.:/@+\[\]-]{0,255})?$`)
	gatewayPath = regexp.MustCompile(`^(/\w[\w.@:~-]*)*$`)
)

// gateway adds a gateway's host and key to settings, and returns its parameters with their values.
func (c *checker) gateway(f diag.Field, in gatewayFields, settings *viaSettings) []string {
	if !modelName().MatchString(in.Model) || in.Model == "" && settings.NeedsModel {
		c.report(c.src.AtValue(f.Key("model"), "this agent needs the name of one of the gateway's models", `for example:  model: "qwen3-coder"`))
	}
	if with := settings.WithModel; with != nil && in.Model != "" {
		settings.Args = slices.Concat(settings.Args, with.Args)
		settings.Env = merged(settings.Env, with.Env)
	}
	u, host, problem := gatewayHost(in.URL)
	if problem != "" {
		d := c.src.AtValue(f.Key("url"), problem, `for example:  url: "https://llm.corp.example"  or  url: "http://localhost:11434"`)
		d.Source = "" // It may hold a password.
		c.report(d)
		return nil
	}
	settings.Hosts = map[string]hostFields{u.Hostname(): host}
	key := "none"
	if in.Key != "" && c.secretName(f.Key("key"), in.Key) {
		key = "${" + in.Key + "}"
		settings.Credentials = map[string]Credential{in.Key: {Hosts: []string{u.Hostname()}, About: "the gateway's key"}}
	}
	return []string{"${url}", u.String(), "${key}", key, "${model}", in.Model}
}

// gatewayHost returns a gateway's URL as a sandbox reaches it, and the rule for its host.
func gatewayHost(address string) (_ *url.URL, rule hostFields, problem string) {
	u, err := url.Parse(strings.TrimSuffix(strings.TrimRight(address, "/"), "/v1"))
	if err != nil || u.User != nil || u.RawQuery+u.Fragment != "" || !gatewayPath.MatchString(u.Path) || u.Scheme != "https" && u.Scheme != "http" {
		return nil, rule, "a gateway's URL has a scheme, a host and a plain path, and no login or query"
	}
	host, err := egress.ParseHost(u.Hostname())
	if err != nil {
		return nil, rule, err.Error()
	}
	port := cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
	rule.Ports = []json.Number{json.Number(port)}
	for _, request := range builtIn().GatewayRequests {
		rule.Requests = append(rule.Requests, strings.Replace(request, " ", " "+u.Path, 1))
	}
	addr, isAddress := host.Addr()
	switch {
	case host.IsLocal() && u.Scheme == "http":
		rule.Address = new("127.0.0.1")
		if isAddress && addr.IsLoopback() {
			rule.Address = new(addr.String())
		}
		u.Host = localModelHost + ":" + port
	case host.IsLocal():
		return nil, rule, "a gateway on this machine is reached by http"
	default: // A company's own gateway is usually at a private address.
		rule.Private = true
	}
	return u, rule, ""
}

// cloudLogin gives a Plan the secret with which its agent reaches a model in a cloud.
func (c *checker) cloudLogin(p *plan.Plan, login plan.Secret) {
	if slices.ContainsFunc(p.Secrets, func(s plan.Secret) bool { return s.Name == login.Name }) {
		c.report(c.src.AtLabel(login.Field, "there is another secret named "+login.Name, "rename that one"))
	}
	p.Secrets = append(p.Secrets, login)
}

// prefersChatGPT reports whether an agent is to use the user's ChatGPT plan. It is not if anything says where else its key or its model is.
func (m *merger) prefersChatGPT(in agentFields, granted []string) bool {
	preset := builtIn().Agents[in.Name]
	_, can := builtIn().Via[in.Name][viaChatGPT]
	_, bound := m.config.Secrets[OpenAIKey]
	_, set := m.spec.Plan.Env[OpenAIKey]
	isChanged := len(changed(in.Hosts, preset.Hosts))+len(changed(in.Credentials, preset.Credentials))+len(changed(in.Files, preset.Files)) > 0
	return can && in.Via == nil && !isChanged && !bound && !set && !slices.Contains(granted, OpenAIKey)
}
