package importer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/jsonc"
	"github.com/agentspec/agentspec/internal/wire/inside"
)

// devcontainer reads the format of https://containers.dev/implementors/json_reference/.
func (im *importer) devcontainer(ctx context.Context, file string) error {
	data, err := im.readText(file)
	if err != nil {
		return advice.Wrap(err, "name a devcontainer.json or a Compose file")
	}
	s := settings{err: new(error)}
	dir := filepath.Dir(file)
	folder := projectDir(file)
	if err = jsonc.Unmarshal(data, &s.values); err != nil {
		return advice.Errorf("mend its JSON; comments and trailing commas are fine", "%s: %w", im.shown(file), err)
	}
	im.read = []string{file}
	im.loadExamples(ctx, folder)
	im.substituteAll(s.values, folder)
	delete(s.values, "$schema")
	if files := s.texts("dockerComposeFile"); len(files) > 0 {
		err = im.composeBase(ctx, dir, files, s)
	} else {
		err = im.ownBase(ctx, dir, folder, s)
	}
	if err != nil {
		return err
	}
	im.workDir = cmp.Or(s.text("workspaceFolder"), im.workDir)
	im.command = im.shell()
	im.devcontainerEnv(s)
	im.devcontainerMounts(folder, s.list("mounts"))
	im.addFeatures(dir, s.object("features").values, s.texts("overrideFeatureInstallOrder"))
	im.forwardPorts(s)
	im.requirements(s.object("hostRequirements"))
	im.lifecycle(s)
	for name, value := range s.all() {
		im.refuse(name, name, value)
	}
	if *s.err != nil {
		return advice.Errorf("see https://containers.dev/implementors/json_reference/", "%s: %w", im.shown(file), *s.err)
	}
	return nil
}

func (im *importer) composeBase(ctx context.Context, dir string, files []string, s settings) error {
	for i, file := range files {
		if err := im.requireLiteral("dockerComposeFile", file); err != nil {
			return err
		}
		files[i] = resolve(dir, file)
	}
	files = slices.DeleteFunc(files, func(file string) bool { return !im.mayRead("dockerComposeFile "+im.shownPath(file), file) })
	if len(files) == 0 {
		return errors.New("the dev container has no Compose file that can be read")
	}
	im.Service = cmp.Or(im.Service, s.text("service"))
	delete(s.values, "service")
	im.runServices = s.texts("runServices")
	err := im.compose(ctx, files, false)
	if len(im.command) > 0 {
		im.omit("the service's command", forEngine)
	}
	return err
}

// ownBase reads the settings of a dev container that is not a Compose service.
func (im *importer) ownBase(ctx context.Context, dir, folder string, s settings) error {
	if im.Service != "" || len(im.Profiles) > 0 {
		return advice.About(advice.NoService, "", fmt.Errorf("%s uses no Compose file", im.shown(im.read[0])),
			"name no service and no profile")
	}
	b := s.object("build")
	dockerfile := cmp.Or(b.text("dockerfile"), b.text("dockerFile"), s.text("dockerFile"), s.text("dockerfile"))
	context := cmp.Or(b.text("context"), s.text("context"))
	im.image = s.text("image")
	switch {
	case dockerfile != "":
		im.build = &build{
			dockerfile: resolve(dir, dockerfile),
			context:    resolve(dir, cmp.Or(context, filepath.Dir(dockerfile))),
			target:     b.text("target"),
			args:       map[string]string{},
		}
		for name, value := range b.object("args").all() {
			im.build.args[name] = valueText(value)
		}
		if im.image != "" {
			im.omit("image "+im.image, refusal{reason: "the Dockerfile is built in its place"})
		}
	case im.image == "" && *s.err == nil:
		return advice.Errorf(`add one, such as  "image": "mcr.microsoft.com/devcontainers/base:debian"`,
			"%s has none of image, build.dockerfile and dockerComposeFile", im.shown(im.read[0]))
	}
	for name := range b.all() {
		im.omit("build."+name, buildOption)
	}
	if own := s.text("workspaceMount"); own != "" {
		im.addMount(folder, parseMount(own))
	}
	if !slices.ContainsFunc(im.mounts, im.holdsWorkspace) {
		// The default mount goes without saying, so it is only a move.
		rel, _ := im.local(folder)
		im.alsoAt = move{path.Join("/workspaces", filepath.Base(folder)), path.Join(inside.Workspace, rel)}
		if own, _ := s.values["workspaceFolder"].(string); path.Dir(own) == "/workspaces" || len(im.mounts) > 0 {
			im.alsoAt.from = own
		}
		im.workDir = im.alsoAt.from
	}
	return im.runArgs(ctx, folder, s.texts("runArgs"))
}

func (im *importer) devcontainerEnv(s settings) {
	for name, value := range s.object("containerEnv").all() {
		im.env = append(im.env, variable{name, im.substituteContainerEnv(valueText(value))})
	}
	var remote []variable
	for name, value := range s.object("remoteEnv").all() {
		if value != nil {
			remote = append(remote, variable{name, im.substituteContainerEnv(valueText(value))})
			continue
		}
		im.env = slices.DeleteFunc(im.env, func(v variable) bool { return v.name == name })
		im.omit("remoteEnv."+name, refusal{reason: "a variable of the image cannot be unset"})
	}
	im.env = append(im.env, remote...)
	for name := range s.object("secrets").all() {
		if _, set := im.lookupEnv(name); !set {
			im.setEnv(name)
		}
	}
}

func (im *importer) devcontainerMounts(folder string, mounts []any) {
	for _, item := range mounts {
		m := parseMount(valueText(item))
		if o, ok := item.(map[string]any); ok {
			m = mount{
				kind:     mountKind(cmp.Or(strings.ToLower(strings.TrimSpace(valueText(o["type"]))), "volume")),
				source:   valueText(o["source"]),
				target:   valueText(o["target"]),
				readOnly: valueText(cmp.Or(o["readonly"], o["readOnly"], o["read_only"])) == "true",
			}
		}
		im.addMount(folder, m)
	}
}

func (im *importer) forwardPorts(s settings) {
	for _, port := range s.texts("forwardPorts") {
		host, number, named := strings.Cut(port, ":")
		_, err := strconv.Atoi(number)
		if named && err == nil && !slices.Contains([]string{"localhost", "127.0.0.1", im.Service}, host) {
			im.omit("forwardPorts "+port, unpublished)
		} else {
			im.addPort("forwardPorts "+port, cmp.Or(number, host))
		}
	}
	for _, port := range s.texts("appPort") {
		im.addPort("appPort "+port, port)
	}
}

func (im *importer) lifecycle(s settings) {
	im.shellEnv = shellEnvFor(s.text("userEnvProbe"))
	for _, h := range im.commands("initializeCommand", take[any](s, "initializeCommand", "")) {
		im.omit(h.setting+" "+h.line,
			refusal{"it runs on the host, and a spec never does that", "run it yourself, or move it to  prepare: run: [...]"})
	}
	for _, name := range []string{
		"onCreateCommand", "updateContentCommand", "postCreateCommand", "postStartCommand", "postAttachCommand",
	} {
		im.hooks = append(im.hooks, im.commands(name, take[any](s, name, ""))...)
	}
}

// commands reads a line for a shell, a program's arguments, or an object of either.
func (im *importer) commands(setting string, value any) (hooks []hook) {
	switch v := value.(type) {
	case map[string]any:
		for name, command := range (settings{values: v}).all() {
			hooks = append(hooks, im.commands(setting+"."+name, command)...)
		}
	case []any:
		args := texts(v)
		for i := range args {
			args[i] = im.substituteContainerEnv(args[i])
		}
		hooks = []hook{{setting, shellLine(args)}}
	default:
		hooks = []hook{{setting, im.substituteContainerEnv(valueText(v))}}
	}
	return slices.DeleteFunc(hooks, func(h hook) bool { return strings.TrimSpace(h.line) == "" })
}
