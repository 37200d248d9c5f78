package spec

import (
	"fmt"
	"strings"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/fetch/pins"
)

// KernelField is where a spec names its kernel.
const KernelField = diag.Field("vm.kernel")

type vmFields struct {
	Kernel     *string
	KVM        bool
	Hypervisor plan.Hypervisor
}

func (c *checker) vm(f vmFields) plan.VM {
	vm := plan.VM{KVM: f.KVM, Hypervisor: f.Hypervisor}
	if f.Kernel == nil {
		return vm
	}
	vm.Kernel = &plan.Kernel{Ref: *f.Kernel}
	ref := *f.Kernel
	if ref == "" || strings.Contains(ref, "://") && !pins.IsKernelURL(ref) || strings.ContainsAny(ref, "\x00\n") {
		c.report(c.src.AtValue(KernelField, fmt.Sprintf("%q is neither a path nor an https URL without a login", ref),
			`for example:  kernel: "~/kernels/linux-image-cloud.deb"`))
	}
	return vm
}

// KernelSource returns the URL or the real path of the spec's kernel, or "" if it names none.
func (s *Spec) KernelSource(home string) string {
	k := s.Plan.VM.Kernel
	if k == nil {
		return ""
	}
	if pins.IsKernelURL(k.Ref) {
		return k.Ref
	}
	return s.HostPath(k.Ref, home)
}
