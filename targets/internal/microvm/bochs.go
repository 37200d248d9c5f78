package microvm

import (
	_ "embed"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/wire/inside"
	"github.com/agentspec/agentspec/targets/internal/family"
)

const (
	bochsName = "bochs"
	xorriso   = "xorriso"

	bochsFile    = "bochsrc"
	loaderFile   = "isolinux.cfg"
	debuggerFile = "debugger.txt"
	bootDisc     = "boot.iso"

	bochsMemory    plan.Bytes = 512 << 20
	maxBochsMemory plan.Bytes = 2 << 30
	bochsPatience             = 15 * time.Minute
)

//go:embed bochsrc.txt
var bochsrc string

// The boot loader's files, where Debian, Fedora and Arch Linux keep them.
var (
	loaderFiles = []string{"isolinux.bin", "ldlinux.c32"}
	loaderDirs  = []string{"/usr/lib/ISOLINUX", "/usr/lib/syslinux/modules/bios", "/usr/share/syslinux", "/usr/lib/syslinux/bios"}
)

var installBochs = family.Apt("bochs bochs-term bochsbios vgabios isolinux syslinux-common xorriso e2fsprogs")

func bochs() artifact.Target {
	t := table()
	t[plan.Files] = artifact.Enforced("An interpreted machine that shares no directory")
	t[plan.Network] = artifact.Enforced("An interpreted machine with no network device")
	t[plan.CPUs] = artifact.Enforced("One core of the host, which Bochs keeps busy; less cannot be had")
	return artifact.Target{
		Name:        bochsName,
		Table:       t,
		RunForReal:  true,
		NamedOnly:   true,
		Tried:       "Bochs 2.7, with Debian's cloud kernel 6.1",
		Programs:    []string{bochsName, xorriso, mkfs},
		Least:       "2.7",
		VersionArgs: []string{"--help"},
		Install:     installBochs,
		Needs:       []artifact.Need{artifact.Linux},
		Check:       checkBochs,
		Lower:       lowerBochs,
		Bind:        bindBochs,
	}
}

func checkBochs(p *plan.Plan) diag.List {
	diags := slices.Concat(needKernel(p, bochsName), family.CheckSize(p, bochsName, minMemory))
	if k := p.VM.Kernel; k != nil && k.Platform != "" && k.Platform != plan.AMD64 {
		diags = append(diags, p.Source.AtValue("vm.kernel", "target bochs emulates only x86-64", "name a kernel for amd64"))
	}
	return diags
}

func lowerBochs(run *artifact.Run) (map[string][]byte, error) {
	run.VM = plan.VM{Kernel: run.VM.Kernel}
	run.Platform = plan.AMD64
	for _, dir := range loaderDirs {
		for _, file := range loaderFiles {
			run.HostPaths = append(run.HostPaths, path.Join(dir, file))
		}
	}
	run.Commands = bochsCommands(xorriso, bochsName)
	memory := bochsMemory
	if run.Limits.Memory > 0 {
		memory = min(run.Limits.Memory, maxBochsMemory)
	}
	// A triple fault, unlike a reset, ends Bochs. An interpreted processor does not speculate, and is slow.
	kernel := kernelArguments("ttyS0", plan.Limits{Pids: run.Limits.Pids}) +
		" reboot=t mitigations=off no_timer_check cryptomgr.notests " + inside.ATAOption
	loader := fmt.Sprintf("default sandbox\nlabel sandbox\n  linux %s\n  initrd %s\n  append %s\n",
		artifact.KernelFile, artifact.InitrdFile, kernel)
	return map[string][]byte{
		bochsFile:  []byte(strings.ReplaceAll(bochsrc, "MEMORY", fmt.Sprint(int(memory>>20)))),
		loaderFile: []byte(loader),
	}, nil
}

func bochsCommands(xorriso, bochs string) artifact.Commands {
	makeDisc := []string{
		xorriso, "-as", "mkisofs", "-quiet", "-follow-links", "-o", bootDisc,
		"-b", loaderFiles[0], "-no-emul-boot", "-boot-load-size", "4", "-boot-info-table",
	}
	return artifact.Commands{
		Before:  []artifact.Step{{Args: slices.Concat(makeDisc, loaderFiles, []string{loaderFile, artifact.KernelFile, artifact.InitrdFile})}},
		Start:   []string{bochs, "-q", "-f", bochsFile, "-rc", debuggerFile},
		HostEnv: []string{"TERM=vt100"},
	}
}

func bindBochs(a *artifact.Artifact, h artifact.Host) (*artifact.Launch, error) {
	l, err := launch(a.Run, h)
	if err != nil {
		return nil, err
	}
	l.Commands = bochsCommands(h.Program(xorriso), h.Program(bochsName))
	l.Drives.ATA = true
	l.StartTimeout = bochsPatience
	l.Hints = map[string]string{"display library 'term' not available": installBochs, "couldn't open ROM image": installBochs}
	l.Entries = []artifact.Entry{
		{Path: bochsFile, Data: a.Files[bochsFile]},
		{Path: loaderFile, Data: a.Files[loaderFile]},
		// Debian's Bochs starts in its debugger, and returns there when the machine ends.
		{Path: debuggerFile, Data: []byte("continue\nquit\n")},
	}
	for _, file := range loaderFiles {
		i := slices.IndexFunc(loaderDirs, func(dir string) bool { return h.Paths[path.Join(dir, file)] != "" })
		if i < 0 {
			return nil, advice.Errorf(installBochs, "target bochs boots with ISOLINUX, whose %s is not installed", file)
		}
		l.Entries = append(l.Entries, artifact.Entry{Path: file, Copy: h.Paths[path.Join(loaderDirs[i], file)]})
	}
	return l, nil
}
