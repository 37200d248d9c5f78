package access

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/text"
)

// A Weight says when a change to a setting widens access.
type Weight string

// The weights.
const (
	// Code decides what runs in the sandbox. A change widens while there are secrets for it to use.
	Code Weight = "code"
	// Granting widens whenever it is set or changed, and narrows when it is removed.
	Granting Weight = "granting"
	// Opaque widens whenever it differs, since nothing can be proved of it.
	Opaque Weight = "opaque"
)

// A Setting is a part of a Plan that can only be the same or different.
type Setting struct {
	Kind   string     `json:"kind"`
	Name   string     `json:"name"`
	Weight Weight     `json:"weight"`
	Values []string   `json:"values"`
	Digest string     `json:"digest,omitempty"` // covers what Values leaves out
	Field  diag.Field `json:"-"`

	// Rest is set for an agent. It is its Digest without the settings in covers, which an approval of the first release lacks.
	Rest   string `json:"rest,omitempty"`
	covers []string

	// These are set for an agent with a [plan.EarlierAgent]: the Digest that it had, and the names of the settings that it lacked.
	earlierDigest string
	earlierLacked []string
}

// unpinned is the kind of a setting that stands in for the rules of a preset whose mirror is unknown.
const unpinned = "egress"

type settingList []Setting

func (l *settingList) add(w Weight, kind, name string, f diag.Field, values ...string) {
	if slices.ContainsFunc(values, func(v string) bool { return v != "" }) || kind == "env" {
		*l = append(*l, Setting{Kind: kind, Name: name, Weight: w, Values: values, Field: f})
	}
}

func settings(p *plan.Plan, facts Facts) []Setting {
	var l settingList
	for _, r := range table {
		if r.settings != nil {
			r.settings(&l, p)
		}
	}
	for _, f := range slices.Sorted(maps.Keys(facts.Unpinned)) {
		list, _, _ := strings.Cut(string(f), "[")
		l.add(Granting, unpinned, list+"."+facts.Unpinned[f], f, "unpinned")
	}
	for _, s := range facts.Submodules {
		l.add(Granting, "submodule", "the submodule "+s.Path, s.Field, s.Commit)
	}
	return append(l, unaccounted(p)...)
}

func (l *settingList) overriddenImages(p *plan.Plan) {
	for _, t := range slices.Sorted(maps.Keys(p.Overrides)) {
		if image := p.Overrides[t].Image; image != nil {
			l.image("overrides."+string(t)+".image", *image)
		}
	}
}

func (l *settingList) process(p *plan.Plan) {
	commandAt := diag.Field("command")
	if p.Agent != nil {
		commandAt = "agent"
	}
	l.add(Code, "command", "command", commandAt, text.ShellLine(p.Command))
	l.add(Code, "path", "path", "path", p.Path...)
	shared, _ := SplitEnv(p)
	l.env("env", shared, diag.Field("env").Key)
	for _, name := range p.RunOnly {
		f := diag.Field("runEnv").Key(name)
		l.add(Code, "env", string(f), f, p.Env[name])
	}
	l.env("egress.presets.env", p.PresetEnv, func(string) diag.Field { return "egress.presets" })
}

// SplitEnv returns the variables that setup and prepare get too, and those that they do not.
func SplitEnv(p *plan.Plan) (shared, runOnly map[string]string) {
	shared = map[string]string{}
	runOnly = map[string]string{}
	for name, value := range p.Env {
		if slices.Contains(p.RunOnly, name) {
			runOnly[name] = value
		} else {
			shared[name] = value
		}
	}
	return shared, runOnly
}

func (l *settingList) start(p *plan.Plan) {
	for _, process := range p.Start {
		f := diag.Field("start").Key(process.Name)
		l.add(Code, "start", string(f.Key("shellEnv")), f.Key("shellEnv"), string(process.ShellEnv))
		l.add(Code, "start", string(f.Key("command")), f.Key("command"), text.ShellLine(process.Command))
		if len(process.Ready) > 0 {
			check := fmt.Sprintf("%s, within %v", text.ShellLine(process.Ready), process.ReadyWithin)
			l.add(Code, "start", string(f.Key("ready")), f.Key("ready"), check)
		} else {
			(*l)[len(*l)-1].Digest = digest(process)
		}
	}
}

func (l *settingList) machine(p *plan.Plan) {
	if k := p.VM.Kernel; k != nil {
		l.add(Code, "kernel", "vm.kernel", "vm.kernel", pinned(k.Ref, k.Digest))
		(*l)[len(*l)-1].Digest = digest(k.KernelPin)
	}
	if p.VM.KVM {
		l.add(Granting, "vm", "vm.kvm", "vm.kvm", "true")
	}
	l.add(Opaque, "vm", "vm.hypervisor", "vm.hypervisor", string(p.VM.Hypervisor))
}

// cluster adds the kubernetes settings. No name in a cluster can be proved to give less than another, or than none.
func (l *settingList) cluster(p *plan.Plan) {
	k := p.Kubernetes
	add := func(w Weight, f diag.Field, value string) { l.add(w, "cluster", string(f), f, value) }
	add(Granting, "kubernetes.registry", k.Registry)
	add(Opaque, "kubernetes.namespace", k.Namespace)
	add(Opaque, "kubernetes.runtimeClass", k.RuntimeClass)
	add(Granting, "kubernetes.pullSecret", k.PullSecret)
	for _, label := range slices.Sorted(maps.Keys(k.NodeSelector)) {
		add(Opaque, diag.Field("kubernetes.nodeSelector").Key(label), label+"="+k.NodeSelector[label])
	}
}

func (l *settingList) image(name string, image plan.Image) {
	value := image.Ref
	w := Code
	if image.Pin != nil {
		value = pinned(value, image.Pin.Digest)
	}
	if image.Kind == plan.HostImage { // it shows the host's own programs
		w = Granting
	}
	if b := image.Build; b != nil { // a build runs outside the sandbox
		value = pinned(image.Ref, b.Digest)
		w = Granting
	}
	*l = append(*l, Setting{
		Kind:   "image",
		Name:   name,
		Weight: w,
		Values: []string{value},
		Digest: digest(image),
		Field:  image.Field,
	})
}

func (l *settingList) agent(p *plan.Plan) {
	if p.Agent == nil {
		return
	}
	const f = diag.Field("agent")
	a := *p.Agent
	version := a.Install.Version
	if a.Install.Pin != nil {
		version = a.Install.Pin.Version
	}
	l.add(Code, "agent", "agent.install.run", f.Key("install").Key("run"), a.Install.Script.Run...)
	l.env(f.Key("env"), a.Env, f.Key("env").Key)
	first := len(*l)
	l.add(Code, "agent", "agent.args", f.Key("args"), text.ShellLine(a.Args))
	l.add(Code, "agent", "agent.files", f.Key("files"), ownFiles(a)...)
	l.env("agent.install.egress.presets.env", a.Install.Script.Env, func(string) diag.Field { return "agent.install.egress.presets" })
	var covers []string
	for _, s := range (*l)[first:] {
		covers = append(covers, s.Name)
	}
	a.Install.Script.Run = nil
	a.Install.Script.Egress = nil
	a.Env = nil
	l.add(Code, "agent", "agent", f, strings.TrimSpace(a.Name+" "+version))
	added := &(*l)[len(*l)-1]
	added.Digest = digest(a)
	added.covers = covers
	rest := a
	rest.Args = nil
	rest.Install.Script.Env = nil
	added.Rest = digest(rest)
	if a.Earlier == nil {
		return
	}
	a.Files = a.Earlier.Files
	a.Note = plan.AgentNote{}
	added.earlierDigest = digest(a)
	for _, name := range a.Earlier.NewEnv {
		added.earlierLacked = append(added.earlierLacked, string(f.Key("env").Key(name)))
	}
}

// ownFiles names the files of an agent that are not its preset's. The agent's digest covers what they hold.
func ownFiles(a plan.Agent) (names []string) {
	for _, name := range slices.Sorted(maps.Keys(a.Files)) {
		if !slices.Contains(a.BuiltIn, diag.Field("agent.files").Key("~/"+name)) {
			names = append(names, "~/"+name)
		}
	}
	return names
}

func (l *settingList) env(within diag.Field, env map[string]string, field func(string) diag.Field) {
	for _, name := range slices.Sorted(maps.Keys(env)) {
		l.add(Code, "env", string(within.Key(name)), field(name), env[name])
	}
}

func (l *settingList) phase(f diag.Field, phase plan.Phase) {
	var features []string
	for _, feature := range phase.Features {
		name := pinned(feature.Ref, feature.Digest)
		for _, option := range slices.Sorted(maps.Keys(feature.Options)) {
			name += fmt.Sprintf(" %s=%s", option, text.Shell(feature.Options[option]))
		}
		features = append(features, name)
	}
	if features != nil {
		l.add(Code, string(f), string(f.Key("features")), f.Key("features"), features...)
		(*l)[len(*l)-1].Digest = digest(phase.Features)
	}
	l.add(Code, string(f), string(f.Key("run")), f.Key("run"), phase.Run...)
	l.add(Code, string(f), string(f.Key("inputs")), f.Key("inputs"), phase.Inputs...)
	l.add(Code, string(f), string(f.Key("shellEnv")), f.Key("shellEnv"), string(phase.ShellEnv))
	l.env(f+".egress.presets.env", phase.Env, func(string) diag.Field { return f + ".egress.presets" })
}

// pinned names something with as much of its digest as a person compares. [Setting.Digest] has the rest.
func pinned(ref string, d plan.Digest) string {
	if d == "" || strings.HasSuffix(ref, string(d)) {
		return ref
	}
	return fmt.Sprintf("%s@%.19s", ref, d)
}

func digest(v any) string {
	data, _ := json.Marshal(v) // a Plan's values always encode
	return fmt.Sprintf("%x", sha256.Sum256(data))
}
