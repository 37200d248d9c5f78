package compiler

import (
	"fmt"
	"path"
	"path/filepath"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
)

// image reads the name of an image and spells it in full.
func (c *checker) image(f diag.Field, s string) plan.Image {
	if s == "host" {
		return plan.Image{Kind: plan.HostImage, Ref: s, Field: f}
	}
	if rest, ok := strings.CutPrefix(s, "oci:"); ok {
		dir, tag, _ := strings.Cut(rest, ":")
		if !filepath.IsLocal(dir) || strings.HasPrefix(dir, "~") {
			c.report(c.src.AtValue(f, fmt.Sprintf("the image layout %q is not inside the workspace", dir), `give a path below this file's directory, such as "oci:./image"`))
		}
		dir = path.Clean(dir)
		return plan.Image{Kind: plan.LayoutImage, Ref: strings.TrimSuffix("oci:./"+dir+":"+tag, ":"), Dir: dir, Tag: tag, Field: f}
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
