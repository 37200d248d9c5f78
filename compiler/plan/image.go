package plan

import (
	"github.com/agentspec/agentspec/compiler/diag"
)

// An ImageKind says where a root file system comes from.
type ImageKind string

// The kinds of image.
const (
	HostImage     ImageKind = "host"
	RegistryImage ImageKind = "registry"
	EmptyImage    ImageKind = "empty" // no file at all; no spec can name it
	LayoutImage   ImageKind = "layout"
	BuiltImage    ImageKind = "dockerfile"
	PulledImage   ImageKind = "pulled"  // whichever the agent asks for, in the template of a container
	MachineImage  ImageKind = "machine" // the disk of a whole machine, in a registry
)

// An Image is the sandbox's root file system.
type Image struct {
	Kind  ImageKind  `json:"kind"`
	Ref   string     `json:"ref"`           // in full, as agent.lock names it
	Dir   string     `json:"dir,omitempty"` // a layout's directory, relative to the workspace
	Tag   string     `json:"tag,omitempty"` // the image's tag within a layout
	Build *Recipe    `json:"build,omitempty"`
	Pin   *Pin       `json:"pin,omitempty"` // nil until locked or built, and for the host
	Field diag.Field `json:"-"`
}

// BuiltPrefix starts the Ref of a [BuiltImage], before the path of its Dockerfile.
const BuiltPrefix = "dockerfile:"

// A Recipe says how an image is made from a Dockerfile. Its paths are relative to the workspace.
type Recipe struct {
	Dockerfile string            `json:"dockerfile"`
	Context    string            `json:"context"`
	Args       map[string]string `json:"args,omitempty"`
	Digest     Digest            `json:"digest,omitempty"` // of the Dockerfile's text, once the Plan is pinned
	Target     string            `json:"target,omitempty"`
}

// Locked reports whether the lock pins images of this kind.
func (k ImageKind) Locked() bool { return k != HostImage && k != BuiltImage && k != PulledImage }

// A Digest is "sha256:" and 64 hexadecimal digits.
type Digest string

// A Platform is a system and a processor.
type Platform string

// The platforms.
const (
	AMD64 Platform = "linux/amd64"
	ARM64 Platform = "linux/arm64"
	MacOS Platform = "darwin/arm64" // only for a machine
)

// A Pin is what an image's name meant when it was locked.
type Pin struct {
	Digest    Digest               `json:"digest"`
	Platforms map[Platform]Variant `json:"platforms"`
}

// A Variant is an image's manifest and configuration for one platform.
type Variant struct {
	Digest  Digest   `json:"digest"`
	User    string   `json:"user,omitempty"`
	Env     []string `json:"env,omitempty"`
	Command []string `json:"command,omitempty"` // ENTRYPOINT, then CMD
	// Service is set only for the image of a service.
	Service *ServiceDefaults `json:"service,omitempty"`
}
