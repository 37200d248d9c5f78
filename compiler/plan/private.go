package plan

import "github.com/agentspec/agentspec/compiler/diag"

// A Private is something that its registry gives only to those who are logged in. The host
// fetches it with the user's own login, and the sandbox can then read it.
type Private struct {
	Registry RegistryKind `json:"registry"`
	Name     string       `json:"name"` // a repository in full, without a tag, or a package without a version
	Field    diag.Field   `json:"-"`
}

// A RegistryKind says which of the user's logins a fetch would use.
type RegistryKind string

// The kinds of registry.
const (
	OCIRegistry RegistryKind = "oci" // of images and Features
	NPMRegistry RegistryKind = "npm"
)

// Same reports whether two name the same thing, wherever in a spec they come from.
func (p Private) Same(other Private) bool {
	return p.Registry == other.Registry && p.Name == other.Name
}
