package access

import (
	"cmp"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/plan"
)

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

// Home returns what "~" is in a sandbox of p that runs image.
func Home(p *plan.Plan, image *plan.Image) string { return cmp.Or(p.Env["HOME"], imageHome(image)) }

// InHome resolves a path of the sandbox that may start with "~/".
func InHome(p, home string) string {
	if rest, ok := strings.CutPrefix(p, "~/"); ok {
		return path.Join(home, rest)
	}
	return p
}

// knownHome returns the home that p has on every target, or "" if it differs or depends on an
// image that is not pinned or built yet.
func knownHome(p *plan.Plan) string {
	if home := p.Env["HOME"]; home != "" {
		return home
	}
	images := []*plan.Image{&p.Image}
	for t := range p.Overrides {
		images = append(images, p.ImageFor(t))
	}
	home := imageHome(&p.Image)
	for _, image := range images {
		if image.Pin == nil && image.Kind != plan.HostImage || imageHome(image) != home {
			return ""
		}
	}
	return home
}

// nearHome reports whether an absolute path lies in a top directory in which an image can have its home.
func nearHome(p string) bool {
	top, _, _ := strings.Cut(strings.TrimPrefix(p, "/"), "/")
	return path.IsAbs(p) && homePath.MatchString("/"+top)
}
