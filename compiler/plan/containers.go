package plan

import (
	"slices"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/internal/base/imagename"
)

// Containers says which containers the agent may start through a Docker API. Each is one more sandbox of the run.
type Containers struct {
	Images    []ImagePattern    `json:"images"`          // in the spec's order
	Max       int               `json:"max"`             // the most that can exist at once
	Login     bool              `json:"login,omitempty"` // pulls may use the user's logins to registries
	Egress    egress.Rules      `json:"egress,omitempty"`
	PresetEnv map[string]string `json:"presetEnv,omitempty"` // as in [Plan]
}

// An ImagePattern names images in full: a registry, a path, and a tag or a digest, as in "docker.io/library/postgres:17*".
// A "*" is any text within the tag or within a segment of the path, and a last segment "**" is one or more segments.
// Only the tag "*" also stands for every digest.
type ImagePattern string

// Allows reports whether the agent may use an image, which is named as it would be to Docker. With a nil c it may use none.
// If the name has a digest, its tag is not judged, so the image must be fetched by that digest.
func (c *Containers) Allows(reference string) bool {
	return c != nil && slices.ContainsFunc(c.Images, func(p ImagePattern) bool { return imagename.Matches(string(p), reference) })
}
