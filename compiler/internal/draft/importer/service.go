package importer

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"strings"

	"github.com/mattn/go-shellwords"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/lazy"
	"github.com/agentspec/agentspec/internal/wire/inside"
)

// service reads a Compose service into the container.
func (im *importer) service(ctx context.Context, p *project, s settings) error {
	if err := im.serviceBasics(ctx, p, s); err != nil {
		return err
	}
	for _, port := range objects(s.list("ports")) {
		written := strings.TrimPrefix(valueText(port["published"])+":"+valueText(port["target"]), ":")
		written += strings.TrimSuffix("/"+cmp.Or(valueText(port["protocol"]), "tcp"), "/tcp")
		im.addPort("port "+written, written)
	}
	for _, host := range pairs(take[any](s, "extra_hosts", "")) {
		im.addHost("extra_hosts", host)
	}
	im.command = append(im.words(s, "entrypoint"), im.words(s, "command")...)
	for _, h := range objects(s.list("post_start")) {
		im.hooks = append(im.hooks, hook{"post_start", shellLine(im.words(settings{values: h}, "command"))})
	}
	im.serviceLimits(s)
	im.refuseRest(s)
	return *s.err
}

// serviceBasics reads what the container and its neighbours have in common.
func (im *importer) serviceBasics(ctx context.Context, p *project, s settings) error {
	if err := im.serviceImage(p, s); err != nil {
		return err
	}
	for _, file := range objects(s.list("env_file")) {
		outer := maps.Clone(p.env)
		for _, v := range im.env {
			outer[v.name] = cmp.Or(p.env[v.name], v.value)
		}
		if err := im.addEnvFile(ctx, valueText(file["path"]), valueText(file["format"]) == "raw", outer); err != nil {
			return err
		}
	}
	im.env = append(im.env, im.variables(p, take[any](s, "environment", ""))...)
	for _, m := range serviceMounts(s.values) {
		im.addMount(p.dir, m)
	}
	s.list("volumes")
	im.workDir = s.text("working_dir")
	im.serviceFiles(p, s)
	return nil
}

// refuseRest notes the settings of a service that no reader has taken.
func (im *importer) refuseRest(s settings) {
	for name, value := range s.all() {
		switch {
		case name == "depends_on" || name == "profiles" || name == "links": // These have chosen and named the neighbours.
		case name == "networks":
			im.omit(name, oneNetwork)
		case strings.HasPrefix(name, "x-"):
			im.omit(name, refusal{reason: "an extension for other tools"})
		case name == "network_mode" && strings.HasPrefix(valueText(value), "service:"):
			// A neighbour that shares the container's network is at its localhost, and any other has a note.
		default:
			im.refuse(name, name, value)
		}
	}
}

func (im *importer) serviceImage(p *project, s settings) error {
	im.image = s.text("image")
	b := s.object("build")
	context := b.text("context")
	inline := b.text("dockerfile_inline")
	unbuildable := inline != "" || !filepath.IsAbs(context)
	switch {
	case b.values == nil && im.image == "":
		return advice.Errorf("give it one, or name the file that does as well",
			"service %s has neither an image nor a build", cmp.Or(im.owner, im.Service))
	case b.values == nil:
		return nil
	case unbuildable && im.image == "":
		return advice.Errorf("put the Dockerfile in a file of the workspace",
			"service %s is built from an inline Dockerfile or a remote context", cmp.Or(im.owner, im.Service))
	case unbuildable:
		im.omit("build", refusal{
			"its Dockerfile is inline or its context remote, so the image is pulled by its name",
			"put the Dockerfile in the workspace, and write  image: dockerfile: \"Dockerfile\"",
		})
		return nil
	case im.image != "":
		im.omit("image "+im.image, refusal{reason: "the Dockerfile is built in its place"})
	}
	im.build = &build{
		context:    context,
		dockerfile: resolve(context, cmp.Or(b.text("dockerfile"), "Dockerfile")),
		target:     b.text("target"),
		args:       map[string]string{},
	}
	for _, arg := range im.variables(p, take[any](b, "args", "")) {
		im.build.args[arg.name] = arg.value
	}
	for name := range b.all() {
		im.omit("build."+name, buildOption)
	}
	return nil
}

// variables reads a list or a map of them. A name alone has the project's value, or the host's.
func (im *importer) variables(p *project, value any) (all []variable) {
	for _, pair := range pairs(value) {
		name, value, set := strings.Cut(pair, "=")
		if !set {
			value, set = p.env[name]
			if !set {
				value = reference{kind: onHost, name: name}.String()
			}
		}
		if file := im.files.inComposeFile[name]; file != "" && set && len(references(value)) == 0 {
			value = reference{kind: inPrivate, name: name}.String()
			im.files.definedIn[name] = file
		}
		all = append(all, variable{name, value})
	}
	return all
}

// pairs gives a list or a map as NAME=VALUE, or NAME for one that has no value.
func pairs(value any) []string {
	list, _ := value.([]any)
	all := texts(list)
	object, _ := value.(map[string]any)
	for name, item := range (settings{values: object}).all() {
		if item != nil {
			name += "=" + valueText(item)
		}
		all = append(all, name)
	}
	return all
}

func objects(list []any) (all []map[string]any) {
	for _, item := range list {
		if object, ok := item.(map[string]any); ok {
			all = append(all, object)
		}
	}
	return all
}

// words reads a command, which Compose splits as a shell would but gives to none.
func (im *importer) words(s settings, name string) []string {
	line, isLine := s.values[name].(string)
	list := s.texts(name)
	parser := shellwords.NewParser()
	if split, err := parser.Parse(line); isLine && err == nil {
		if parser.Position >= 0 {
			im.omit("the end of "+name+" "+line,
				refusal{"Compose gives it to no shell, and stops at the first operator", `command: ["sh", "-c", "..."]`})
		}
		return split
	}
	return list
}

func serviceMounts(service map[string]any) (mounts []mount) {
	list, _ := service["volumes"].([]any)
	for _, v := range objects(list) {
		mounts = append(mounts, mount{
			kind:     mountKind(valueText(v["type"])),
			source:   valueText(v["source"]),
			target:   valueText(v["target"]),
			readOnly: valueText(v["read_only"]) == "true",
		})
	}
	return mounts
}

var notInName = lazy.Regexp(`[^A-Za-z0-9_]`)

// serviceFiles reads the secrets and configs that a service uses.
func (im *importer) serviceFiles(p *project, s settings) {
	for _, use := range objects(s.list("configs")) {
		name := valueText(use["source"])
		defined, _ := p.configs[name].(map[string]any)
		if file := valueText(defined["file"]); file != "" {
			im.addMount(p.dir, mount{bind, file, path.Join("/", cmp.Or(valueText(use["target"]), name)), true})
		} else {
			im.omit("config "+name, refusal{"it is in no file", "put it in a file of the repository, and import again"})
		}
	}
	for _, use := range objects(s.list("secrets")) {
		name := valueText(use["source"])
		defined, _ := p.secrets[name].(map[string]any)
		setting := "secret " + name
		file := valueText(defined["file"])
		from := valueText(defined["environment"])
		target := resolve(inside.SecretsDir, cmp.Or(valueText(use["target"]), name))
		if !im.checkLiteral(setting, name+file+from+target) {
			continue
		}
		rel, within := im.local(file)
		if file != "" && (!within || !fsutil.Within(fsutil.RealPath(file), im.root)) {
			instead := fmt.Sprintf("broker a narrow token, or hand it over:  secrets: NAME: {from: file: %q, file: %q}",
				im.shownPath(file), target)
			im.omit(setting+" from "+im.shownPath(file), refusal{"the file is outside the workspace", instead})
			continue
		}
		name = strings.ToUpper(notInName().ReplaceAllString(name, "_"))
		for _, taken := im.lookupEnv(name); taken || !im.out.At("secrets", name).Empty(); _, taken = im.lookupEnv(name) {
			name += "_SECRET"
		}
		f := im.out.At("secrets", name)
		f.Origin = setting
		if file != "" {
			f.At("from", "file").Set(rel)
		} else if from != "" && from != name {
			f.At("from", "env").Set(from)
		}
		f.At("file").Set(target)
	}
}
