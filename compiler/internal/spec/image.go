package spec

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"unicode"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
)

// imageFields is the name of an image, or how to build one.
type imageFields struct {
	name  string
	build *plan.Recipe
}

func (i *imageFields) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, &i.name) == nil {
		return nil
	}
	return json.Unmarshal(data, &i.build)
}

var stageName = regexp.MustCompile(`^[A-Za-z0-9_][\w.-]*$`)

func (c *checker) anyImage(f diag.Field, in imageFields) plan.Image {
	b := in.build
	if b == nil {
		return c.image(f, in.name)
	}
	b.Dockerfile = c.inWorkspace(f.Key("dockerfile"), b.Dockerfile)
	b.Context = c.inWorkspace(f.Key("context"), cmp.Or(b.Context, "."))
	if b.Target != "" && !stageName.MatchString(b.Target) {
		c.report(c.src.AtValue(f.Key("target"), fmt.Sprintf("%q is not the name of a stage", b.Target),
			"write the word that follows AS in a FROM line"))
	}
	for name, value := range b.Args {
		c.variable(f.Key("args").Key(name), name)
		c.argument(f.Key("args").Key(name), value)
	}
	return plan.Image{Kind: plan.BuiltImage, Ref: plan.BuiltPrefix + b.Dockerfile, Build: b, Field: f}
}

// inWorkspace checks and cleans a path that must lie in the workspace.
func (c *checker) inWorkspace(f diag.Field, p string) string {
	if !filepath.IsLocal(p) || strings.HasPrefix(p, "~") ||
		strings.ContainsFunc(p, unicode.IsControl) || strings.Contains(p, "://") {
		c.report(c.src.AtValue(f, fmt.Sprintf("%q is not a path inside the workspace", p),
			`give one below this file's directory, such as ".devcontainer/Dockerfile"`))
	}
	return path.Clean(p)
}

// image reads the name of an image and spells it in full.
func (c *checker) image(f diag.Field, s string) plan.Image {
	if s == "host" {
		return plan.Image{Kind: plan.HostImage, Ref: s, Field: f}
	}
	if rest, ok := strings.CutPrefix(s, "oci:"); ok {
		dir, tag, _ := strings.Cut(rest, ":")
		if !filepath.IsLocal(dir) || strings.HasPrefix(dir, "~") {
			c.report(c.src.AtValue(f, fmt.Sprintf("the image layout %q is not inside the workspace", dir),
				`give a path below this file's directory, such as "oci:./image"`))
		}
		dir = path.Clean(dir)
		return plan.Image{
			Kind:  plan.LayoutImage,
			Ref:   strings.TrimSuffix("oci:./"+dir+":"+tag, ":"),
			Dir:   dir,
			Tag:   tag,
			Field: f,
		}
	}
	ref, err := name.ParseReference(s)
	if err != nil || strings.Contains(s, "://") || strings.HasPrefix(s, ".") || strings.HasPrefix(s, "/") {
		hint := `write a name such as "docker.io/library/debian:13", "oci:./dir" for a layout, or "host"`
		_, bare, isURL := strings.Cut(s, "://")
		if !isURL {
			bare = strings.ToLower(strings.TrimSpace(s))
		}
		if _, err := name.ParseReference(bare); (err == nil || bare == "host") && bare != s {
			hint = fmt.Sprintf("did you mean %q?", bare)
		}
		c.report(c.src.AtValue(f, fmt.Sprintf("%q is not the name of an image", s), hint))
		return plan.Image{}
	}
	full := ref.Name()
	if rest, ok := strings.CutPrefix(full, name.DefaultRegistry+"/"); ok {
		full = "docker.io/" + rest
	}
	return plan.Image{Kind: plan.RegistryImage, Ref: full, Field: f}
}
