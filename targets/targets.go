// Package targets lowers a Plan to the native configuration of a sandbox.
//
// [Lower] gives the same bytes on any machine, and refuses what the target
// cannot enforce. [Bind] adds the facts of one host, and refuses what that host
// cannot enforce. Neither touches the disk, the network or the clock.
package targets

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/advice"
	"github.com/agentspec/agentspec/internal/fsutil"
	"github.com/agentspec/agentspec/internal/inside"
	"github.com/agentspec/agentspec/internal/text"
	"github.com/agentspec/agentspec/targets/apple"
	"github.com/agentspec/agentspec/targets/artifact"
	"github.com/agentspec/agentspec/targets/engine"
	"github.com/agentspec/agentspec/targets/kubernetes"
	"github.com/agentspec/agentspec/targets/microvm"
	"github.com/agentspec/agentspec/targets/oci"
	"github.com/agentspec/agentspec/targets/seatbelt"
	"github.com/agentspec/agentspec/targets/tart"
)

// All returns every target, in the order in which one is chosen for a spec that lists none.
func All() []artifact.Target {
	return slices.Concat(oci.Runtimes(), []artifact.Target{apple.Target()}, engine.Targets(), oci.Shims(), microvm.Targets(),
		[]artifact.Target{tart.Target(), seatbelt.Target(), kubernetes.Target()})
}

// Lookup returns the target of that name.
func Lookup(name plan.Target) (artifact.Target, error) {
	var names []plan.Target
	for _, t := range All() {
		if t.Name == name {
			return t, nil
		}
		names = append(names, t.Name)
	}
	hint := "the targets are " + text.Join(names, "and")
	if guess, ok := text.Nearest(string(name), names); ok {
		hint = fmt.Sprintf("did you mean %s? %s", guess, hint)
	}
	return artifact.Target{}, advice.Errorf(hint, "unknown target %q", name)
}

// Check reports each thing that p asks of t, and t cannot give. It needs no lock.
func Check(p *plan.Plan, t artifact.Target) diag.List {
	var diags diag.List
	for _, f := range p.Features() {
		if support := t.Table[f]; !support.Enforced && !f.WaivedBy(p.Overrides[t.Name].Waive) {
			diags = append(diags, refusal(p, t.Name, f, fmt.Sprintf("target %s cannot enforce %s: %s", t.Name, f, sentence(support.How)), "use another target"))
		}
	}
	if image, support := p.ImageFor(t.Name), t.Table[plan.HostRoot]; image.Kind == plan.HostImage && !support.Enforced {
		example := cmp.Or(t.Image, "docker.io/library/debian:13")
		diags = append(diags, p.Source.AtValue(image.Field, fmt.Sprintf(`image "host" does not suit target %s: %s`, t.Name, sentence(support.How)),
			fmt.Sprintf(`name an image for it, as in  overrides: %s: image: %q`, t.Name, example)))
	}
	if t.Table[plan.Setup].Enforced && p.ImageFor(t.Name).Kind == plan.HostImage && slices.Contains(p.Features(), plan.Setup) && !plan.Setup.WaivedBy(p.Overrides[t.Name].Waive) {
		diags = append(diags, refusal(p, t.Name, plan.Setup, `setup cannot add to image "host", which is read-only`, "name an image"))
	}
	if t.Check != nil {
		diags = append(diags, t.Check(p)...)
	}
	if i := slices.Index(p.Targets, t.Name); i >= 0 {
		for j := range diags {
			diags[j].Notes = []diag.Note{{Pos: p.Source.Place(diag.Field("targets").Index(i)).Value, Message: string(t.Name) + " is listed here"}}
		}
	}
	return diags
}

// sentence fits an entry of a table into a message.
func sentence(how string) string {
	if first, rest, _ := strings.Cut(how, " "); slices.Contains([]string{"A", "An", "The", "It", "Its"}, first) {
		return strings.ToLower(first) + " " + rest
	}
	return cmp.Or(how, "it has no means to")
}

func refusal(p *plan.Plan, t plan.Target, f plan.Feature, message, otherwise string) diag.Diagnostic {
	src, mounts := p.Source, p.Mounts
	if !slices.Contains(plan.Promises(), f) {
		otherwise += fmt.Sprintf(", or accept it with  overrides: %s: waive: [%q]", t, f)
	}
	if i := slices.IndexFunc(mounts, plan.Mount.Writable); f == plan.Writable && i >= 0 {
		return src.AtValue(mounts[i].Field.Key("mode"), message, otherwise)
	}
	if i := slices.IndexFunc(p.AllSecrets(), plan.Secret.InFile); f == plan.SecretFiles && i >= 0 {
		return src.AtLabel(p.AllSecrets()[i].Field, message, "broker it, hand it over with  env: true, "+otherwise)
	}
	return src.AtLabel(diag.Field(f), message, otherwise)
}

// Lower makes the artifact of t for a Plan whose images are pinned. What t
// cannot enforce is an error of type [diag.List].
func Lower(p *plan.Plan, t artifact.Target) (*artifact.Artifact, error) {
	if err := Check(p, t).Err(); err != nil {
		return nil, err
	}
	image := p.ImageFor(t.Name)
	if image.Kind.Locked() && image.Pin == nil {
		return nil, fmt.Errorf("%s has not been pinned", image.Ref)
	}
	home := cmp.Or(p.Env["HOME"], imageHome(image))
	run := artifact.Run{
		Version:   artifact.Version,
		Target:    t.Name,
		Image:     *image,
		Agent:     p.Agent,
		Command:   p.Command,
		Env:       map[string]string{"HOME": home, inside.WorkspaceVariable: inside.Workspace},
		Workspace: p.Workspace,
		ProxyEnv:  proxyEnv(),
		Egress:    append(egress.Rules{}, p.Egress...),
		Ports:     p.Ports,
		Limits:    p.Limits,
		VM:        p.VM,
		Waive:     p.Overrides[t.Name].Waive,
	}
	if t.Name == kubernetes.Name {
		run.Kubernetes = p.Kubernetes
	}
	maps.Copy(run.Env, p.PresetEnv)
	if p.Agent != nil {
		maps.Copy(run.Env, p.Agent.Env)
	}
	maps.Copy(run.Env, p.Env)
	if !p.Setup.Idle() {
		run.Setup = p.Setup
	}
	if len(p.Prepare.Run) > 0 {
		run.Prepare = p.Prepare
	}
	placeFiles(&run, p, home)
	run.ImageEnv = imageEnv(p, home)
	files, err := t.Lower(&run)
	if err != nil {
		return nil, err
	}
	files["access.md"] = accessPage(p, run, t)
	files["run.json"], err = fsutil.JSON(run)
	return &artifact.Artifact{Run: run, Files: files, Source: p.Source}, err
}

// imageEnv returns what the Features and the spec's path add to the image's variables.
func imageEnv(p *plan.Plan, home string) (env []string) {
	for _, f := range p.Setup.Features {
		env = append(env, f.Env...)
	}
	if p.Path != nil {
		env = append(env, "PATH="+strings.ReplaceAll(":"+strings.Join(p.Path, ":"), ":~/", ":"+home+"/")[1:])
	}
	return env
}

// proxyEnv is set with or without egress rules: a denial explains itself, and a host can be allowed while the sandbox runs.
func proxyEnv() map[string]string {
	env := map[string]string{"NODE_USE_ENV_PROXY": "1"}
	for name, value := range map[string]string{"HTTP_PROXY": "http://" + inside.ProxyAddress, "HTTPS_PROXY": "http://" + inside.ProxyAddress, "NO_PROXY": "localhost,127.0.0.1,::1"} {
		env[name], env[strings.ToLower(name)] = value, value
	}
	for name := range strings.FieldsSeq("SSL_CERT_FILE NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE CURL_CA_BUNDLE GIT_SSL_CAINFO PIP_CERT CARGO_HTTP_CAINFO CONDA_SSL_VERIFY DENO_CERT") {
		env[name] = inside.CABundle
	}
	return env
}

var (
	userName = regexp.MustCompile(`^[A-Za-z_][\w.-]*$`)
	homePath = regexp.MustCompile(`^/(home|opt|srv|var|usr|app|tmp)(/\w[\w.-]*)*$`)
)

// imageHome returns the home of the image's user. It is fixed when the spec is
// compiled, since the paths of mounts depend on it.
func imageHome(image *plan.Image) string {
	name := "agent"
	if image.Pin != nil {
		v := image.Pin.Platforms[slices.Min(slices.Collect(maps.Keys(image.Pin.Platforms)))]
		for _, e := range v.Env {
			if home, ok := strings.CutPrefix(e, "HOME="); ok && homePath.MatchString(home) {
				return home
			}
		}
		if user, _, _ := strings.Cut(v.User, ":"); user != "root" && userName.MatchString(user) {
			name = user
		}
	}
	return "/home/" + name
}

// Bind readies an artifact for one run on h. What h cannot enforce, and the
// spec does not waive, is an error of type [diag.List].
func Bind(a *artifact.Artifact, h artifact.Host) (*artifact.Launch, error) {
	t, err := Lookup(a.Run.Target)
	if err != nil {
		return nil, err
	}
	launch, err := t.Bind(a, h)
	if err != nil {
		return nil, err
	}
	var diags diag.List
	for _, gap := range launch.Unenforced {
		if !gap.Feature.WaivedBy(a.Run.Waive) {
			diags = append(diags, refusal(&plan.Plan{Source: a.Source, Mounts: a.Run.Mounts}, t.Name, gap.Feature,
				fmt.Sprintf("%s cannot enforce %s on this host: %s", t.Name, gap.Feature, gap.Why), "remove it"))
		}
	}
	return launch, diags.Err()
}
