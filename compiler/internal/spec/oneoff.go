package spec

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/fsutil"
)

// The flags that stand in a diagnostic where a file's name would.
const (
	envFlag   = "--env"
	mountFlag = "--mount"
	allowFlag = "--allow"
	portFlag  = "--port"
	imageFlag = "--image"
)

// A OneOff is a [plan.OneOff] with its hosts parsed.
type OneOff struct {
	plan.OneOff
	Grants []Grant
}

// Absent returns what stands in for the spec at path where there is none: the schema's defaults, and no image yet.
func Absent(ctx context.Context, path string) (*Spec, diag.List, error) {
	s, diags, err := Compile(ctx, path, []byte(`image: "host"`))
	if err != nil || s.Plan == nil {
		return s, diags, err
	}
	// Without its name, the image is like no spec's, so what is approved here approves no later spec's image.
	s.Plan.Image.Ref = ""
	s.Plan.Source = diag.NewSource(imageFlag, "")
	return s, diags, nil
}

// DefinesAgent reports whether the spec itself says which program the Plan's agent is.
func (s *Spec) DefinesAgent() bool {
	return s.agent != nil && s.agent.Commands != nil && s.Plan.Agent != nil && s.Plan.Agent.Name == s.agent.Name
}

// OneOffVariables lists the variables of the Plan whose values the user gave for one run, and which are never shown.
func (s *Spec) OneOffVariables() []string { return s.oneOffVariables }

// AddOneOff gives a [Spec.Copy] the grants of one run. It pins only the mirrors of presets, which is what the error is about.
func (s *Spec) AddOneOff(ctx context.Context, o OneOff, pinner Pinner) (diag.List, error) {
	p := s.Plan
	p.Source = &diag.Source{File: p.Source.File, Lines: p.Source.Lines, Places: maps.Clone(p.Source.Places)}
	m := merger{checker: checker{src: p.Source}, spec: s, pinner: pinner}
	m.oneOffEnv(o.Env)
	m.oneOffMounts(o.Mounts)
	if err := m.oneOffHosts(ctx, o.Grants); err != nil {
		return nil, err
	}
	m.oneOffPorts(o.Ports)
	m.oneOffImage(o.Image)
	SortMounts(p.Mounts)
	sortRules(p.Egress)
	// The warnings about these have been given for the spec.
	clashes := slices.DeleteFunc(shadowedHosts(p), func(d diag.Diagnostic) bool { return d.Severity == diag.Warning })
	return slices.Concat(m.diags, clashes, dockerClashes(p)), nil
}

// placeAt has each diagnostic about f, or about a field within it, name a flag.
func (m *merger) placeAt(f diag.Field, flag string) {
	maps.DeleteFunc(m.src.Places, func(other diag.Field, _ diag.Place) bool {
		return strings.HasPrefix(string(other), string(f)+".") || strings.HasPrefix(string(other), string(f)+"[")
	})
	at := diag.Pos{File: flag}
	m.src.Places[f] = diag.Place{Label: at, Value: at}
}

func (m *merger) oneOffEnv(env map[string]string) {
	p := m.spec.Plan
	m.spec.oneOffVariables = slices.Sorted(maps.Keys(env))
	for _, name := range m.spec.oneOffVariables {
		f := diag.Field("env").Key(name)
		m.placeAt(f, envFlag)
		if !variableName.MatchString(name) { // It may be a value that has lost its name, so it is not repeated.
			m.report(m.src.AtLabel(f, "one of the names is not that of a variable",
				"write NAME=VALUE, with letters, digits and underscores in the name, and no digit first"))
			continue
		}
		if !utf8.ValidString(env[name]) {
			m.report(m.src.AtValue(f, "the value of "+name+" is not UTF-8", "encode it, or mount a file that holds it"))
		}
		own := checker{src: m.src}
		own.env("env", map[string]string{name: env[name]})
		if own.diags.Err() != nil { // Its warnings quote the value.
			m.diags = append(m.diags, slices.DeleteFunc(own.diags, func(d diag.Diagnostic) bool { return d.Severity == diag.Warning })...)
		}
		if slices.ContainsFunc(p.Secrets, func(s plan.Secret) bool { return s.Name == name && s.Broker != nil }) {
			m.report(m.src.AtLabel(f, name+" is no longer brokered, so the sandbox can read its value",
				"leave it out, and export it in your shell").AsWarning())
		}
		m.setVariable(name, env[name])
	}
}

func (m *merger) oneOffMounts(mounts []plan.Mount) {
	fields := map[string]mountFields{}
	for _, mount := range mounts {
		f := diag.Field("mounts").Key(mount.Path)
		m.placeAt(f, mountFlag)
		_, twice := fields[mount.Path]
		switch {
		case twice:
			m.report(m.src.AtLabel(f, fmt.Sprintf("there are two mounts at %s", mount.Path), "remove one"))
		case !slices.Contains([]plan.Mode{plan.ReadOnly, plan.ReadWrite, plan.Copy}, mount.Mode):
			m.report(m.src.AtLabel(f, fmt.Sprintf("%q is not the mode of a mount", mount.Mode), "the modes are ro, rw and copy"))
		case !utf8.ValidString(mount.Source + mount.Path):
			m.report(m.src.AtLabel(f, fmt.Sprintf("cannot mount %q: its paths are not UTF-8", mount.Source), "rename it"))
		case !filepath.IsAbs(mount.Path) && !fsutil.Within(mount.Path, "~"):
			m.report(m.src.AtLabel(f, fmt.Sprintf(`cannot mount at %q: a path in the sandbox starts with "/" or "~/"`, mount.Path),
				"for example:  --mount ./data:/data"))
		default:
			fields[mount.Path] = mountFields{Source: mount.Source, Mode: mount.Mode}
		}
	}
	m.addMounts("mounts", fields)
}

// oneOffHosts adds a rule for each grant. The error is from finding a preset's mirror.
func (m *merger) oneOffHosts(ctx context.Context, grants []Grant) error {
	p := m.spec.Plan
	m.placeAt(allowFlag, allowFlag)
	if len(grants) > maxHosts {
		m.report(m.src.AtLabel(allowFlag, fmt.Sprintf("there are more than %d hosts", maxHosts), `use a wildcard, such as "*.example.org"`))
		return nil
	}
	var rules egress.Rules
	var presets []string
	for _, g := range grants {
		if g.Preset != "" {
			presets = append(presets, g.Preset)
		} else if rule, ok := m.oneOffRule(g); ok {
			rules = append(rules, rule)
		}
	}
	var ofPresets egress.Rules
	m.expandPresets(scope{base: allowFlag, rules: &ofPresets, env: p.PresetEnv}, presets)
	if err := m.followMirrors(ctx); err != nil {
		return err
	}
	p.Egress = slices.Concat(p.Egress, rules, ofPresets)
	return nil
}

// oneOffRule returns the rule for a host or a URL. If the Plan says where that host and port are, the rule leads there too.
func (m *merger) oneOffRule(g Grant) (egress.Rule, bool) {
	route := m.spec.Plan.Egress.ForHost(egress.Host(g.Host)).ForPort(g.Port).Route()
	fields := hostFields{Ports: []json.Number{portNumber(g.Port)}, Private: route.Private}
	if route.Address.IsValid() {
		fields.Address = new(route.Address.String())
	}
	for _, request := range g.Requests {
		fields.Requests = append(fields.Requests, string(request))
	}
	before := len(m.diags)
	rule, ok := m.rule(diag.Field(allowFlag).Key(string(g.Host)), g.Host, fields)
	for i := before; i < len(m.diags); i++ {
		m.diags[i].Hint = "in the egress.hosts of the spec or of your config.cue, " + m.diags[i].Hint
	}
	return rule, ok
}

func portNumber(port uint16) json.Number { return json.Number(strconv.Itoa(int(port))) }

func (m *merger) oneOffPorts(ports []uint16) {
	if len(ports) == 0 {
		return
	}
	p := m.spec.Plan
	m.placeAt("ports", portFlag) // The spec's own have passed every check by now.
	var numbers []json.Number
	for _, port := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(p.Ports, ports)))) {
		numbers = append(numbers, portNumber(port))
	}
	p.Ports = m.ports("ports", numbers)
}

func (m *merger) oneOffImage(name string) {
	if name == "" {
		return
	}
	p := m.spec.Plan
	m.placeAt("image", imageFlag)
	p.Image = m.image("image", name)
	p.Overrides = maps.Clone(p.Overrides)
	for t, o := range p.Overrides {
		p.Overrides[t] = plan.Override{Waive: o.Waive}
	}
	if p.Agent != nil { // It may need a pin for this image.
		p.Agent = new(*p.Agent)
	}
}
