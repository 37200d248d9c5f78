package plan

// VM holds the settings of the targets that are virtual machines.
type VM struct {
	Kernel     *Kernel    `json:"kernel,omitempty"`
	KVM        bool       `json:"kvm,omitempty"`
	Hypervisor Hypervisor `json:"hypervisor,omitempty"` // empty for Kata's default
}

// A Hypervisor is one that Kata can use.
type Hypervisor string

// A Kernel is what a virtual machine boots.
type Kernel struct {
	Ref string `json:"ref"` // a URL, or a path as in [Mount.Source]
	KernelPin
}

// A KernelPin is what a kernel's name meant when it was locked. It is zero until then.
type KernelPin struct {
	Digest   Digest   `json:"digest"`
	Platform Platform `json:"platform"`
}
