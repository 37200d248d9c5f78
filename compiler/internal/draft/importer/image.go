package importer

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/lazy"
	"github.com/agentspec/agentspec/internal/wire/inside"
)

// A build is a Dockerfile's, with paths of the host.
type build struct {
	dockerfile, context, target string
	args                        map[string]string
}

func (im *importer) writeImage() error {
	f := im.out.At("image")
	b := im.build
	if im.onHost {
		f.Set("host").Comment = "This machine's programs, since no service is one to work in."
		return nil
	}
	if b == nil {
		im.image = im.withExamples(im.image)
		if im.image == "host" || strings.HasPrefix(im.image, "oci:") { // in a spec these are no registry's
			im.image = "docker.io/library/" + im.image
		}
		f.Set(im.image)
		return im.requireLiteral("the image", im.image)
	}
	f.Comment = "Built on the host, outside the egress rules, from the files that git does not ignore."
	for _, part := range []variable{{"dockerfile", b.dockerfile}, {"context", b.context}} {
		if err := im.requireLiteral("the build's "+part.name, part.value); err != nil {
			return err
		}
		rel, within := im.local(part.value)
		if !within {
			err := fmt.Errorf("the build's %s, %s, is outside the workspace %s", part.name, rel, im.root)
			return advice.About(advice.OutAbove, "", err, "put the spec in a directory that holds it")
		}
		if rel != "." {
			f.At(part.name).Set(rel)
		}
	}
	if b.target != "" && im.checkLiteral("build target "+b.target, b.target) {
		f.At("target").Set(b.target)
	}
	for _, name := range slices.Sorted(maps.Keys(b.args)) {
		b.args[name] = im.withExamples(b.args[name])
		if setting := "build argument " + name; im.checkLiteral(setting, b.args[name]) {
			f.At("args", name).Set(replacePath(b.args[name], im.root, inside.Workspace)).Origin = setting
		}
	}
	return nil
}

var (
	baseLine    = lazy.Regexp(`(?im)^\s*(FROM|ARG)\s.*$`)
	ubuntuWords = lazy.Regexp(`ubuntu|focal|jammy|noble|resolute|devcontainers/universal|nvidia/cuda|\bros:|temurin`)
	debianWords = regexp.MustCompile(`debian|buster|bullseye|bookworm|trixie|devcontainers/|` +
		`\b(golang|node|python|ruby|rust|php)\b`)
)

// distribution guesses the preset that has the image's packages from its name, or from those in its Dockerfile.
func (im *importer) distribution() (preset string, sure bool) {
	names := im.image
	if im.build != nil {
		data, _ := im.readText(im.build.dockerfile)
		names = strings.Join(slices.AppendSeq(baseLine().FindAllString(string(data), -1), maps.Values(im.build.args)), " ")
	}
	names = strings.ToLower(names)
	switch {
	case strings.Contains(names, "alpine"):
		return "alpine", true
	case ubuntuWords().MatchString(names):
		return "ubuntu", true
	}
	return "debian", debianWords.MatchString(names)
}
