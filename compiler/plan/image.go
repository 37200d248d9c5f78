package plan

import "github.com/agentspec/agentspec/compiler/diag"

// An ImageKind says where a root file system comes from.
type ImageKind string

// The kinds of image.
const (
	HostImage     ImageKind = "host"
	RegistryImage ImageKind = "registry"
	EmptyImage    ImageKind = "empty" // no file at all; no spec can name it
	LayoutImage   ImageKind = "layout"
	MachineImage  ImageKind = "machine" // the disk of a whole machine, in a registry
)

// An Image is the sandbox's root file system.
type Image struct {
	Kind  ImageKind  `json:"kind"`
	Ref   string     `json:"ref"`           // in full, as agent.lock names it
	Dir   string     `json:"dir,omitempty"` // of a layout, relative to the workspace
	Tag   string     `json:"tag,omitempty"` // within a layout
	Pin   *Pin       `json:"pin,omitempty"` // nil until locked, and for the host
	Field diag.Field `json:"-"`
}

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
}
