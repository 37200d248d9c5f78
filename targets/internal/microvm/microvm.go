// Package microvm holds the targets that boot a virtual machine of their own: Firecracker, QEMU and Bochs.
//
// All boot the same files: the spec's kernel, the guest as init, the image as a
// read-only drive, and a scratch drive. No machine has a network interface
// or sees a file of the host, so the workspace is streamed.
package microvm

import (
	"cmp"
	"fmt"
	"math"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/wire/inside"
	"github.com/agentspec/agentspec/targets/internal/family"
)

const (
	mkfs = "mkfs.ext4"

	maxCPUs              = 32
	minMemory plan.Bytes = 128 << 20
	maxDisk   plan.Bytes = 8 << 40
)

// Targets returns the family.
func Targets() []artifact.Target { return []artifact.Target{firecracker(), qemu(), bochs()} }

func table() artifact.Table {
	t := family.Channel()
	t[plan.Files] = artifact.Enforced("A virtual machine that shares no directory")
	t[plan.Network] = artifact.Enforced("A virtual machine with no network interface")
	t[plan.Syscalls] = artifact.Enforced("The machine's own kernel")
	t[plan.Mounts] = artifact.Enforced("Copies, made at the start")
	t[plan.Writable] = artifact.Unsupported("The machine shares no directory with the host")
	t[plan.CPUs] = artifact.Enforced("The machine's cores, and a cgroup in it for a fraction")
	t[plan.Memory] = artifact.Enforced("The machine's memory")
	t[plan.Pids] = artifact.Enforced("A cgroup in the machine")
	t[plan.Disk] = artifact.Enforced("The size of the scratch drive")
	t[plan.HostRoot] = artifact.Unsupported("The machine shares no directory with the host")
	return t
}

func check(name plan.Target) func(*plan.Plan) diag.List {
	return func(p *plan.Plan) diag.List {
		return append(needKernel(p, name), family.CheckMemory(p, name, minMemory)...)
	}
}

func needKernel(p *plan.Plan, name plan.Target) diag.List {
	if p.VM.Kernel != nil {
		return nil
	}
	return diag.List{p.Source.AtLabel("vm", fmt.Sprintf("target %s needs a kernel", name),
		`fetch Debian's cloud kernel as docs/targets.md says, and add  vm: kernel: "~/kernels/linux-image-cloud.deb"`)}
}

func cores(l plan.Limits) int { return min(int(math.Ceil(cmp.Or(l.CPUs, plan.MachineCPUs))), maxCPUs) }

func mebibytes(l plan.Limits) int { return int(cmp.Or(l.Memory, plan.MachineMemory) >> 20) }

// kernelArguments make a panic, and so the guest's end, the end of the machine.
func kernelArguments(console string, l plan.Limits) string {
	args := "console=" + console + " quiet loglevel=2 panic=-1 rdinit=" + inside.Init
	if l.CPUs != math.Ceil(l.CPUs) {
		args += " " + inside.CPUsOption + l.Describe(plan.CPUs)
	}
	if l.Pids > 0 {
		args += " " + inside.PidsOption + l.Describe(plan.Pids)
	}
	return args
}

// launch returns what all of the family need of a run.
func launch(run artifact.Run, h artifact.Host) (*artifact.Launch, error) {
	if k := run.VM.Kernel; k.Platform != h.Platform {
		return nil, advice.Errorf("name a kernel for this machine in vm.kernel",
			"the kernel %s is for %s, and this machine is %s", k.Ref, k.Platform, h.Platform)
	}
	scratch := min(cmp.Or(run.Limits.Disk, plan.MachineDisk), maxDisk)
	return &artifact.Launch{Streamed: true, Drives: &artifact.Drives{Scratch: scratch}}, nil
}
