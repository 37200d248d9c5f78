package microvm

import (
	"hash/crc32"
	"path"
	"strconv"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/wire/inside"
	"github.com/agentspec/agentspec/internal/wire/stage"
)

const (
	program    = "firecracker"
	jailer     = "jailer"
	configFile = "vm.json"
	socketFile = "vsock"

	// Each jailed machine is a user of its own, in a range that systemd leaves unassigned.
	firstJailID = 0x70000000
	jailIDs     = 1 << 24
)

// vmConfig is what Firecracker's --config-file holds. See FullVmConfiguration in its swagger file.
type vmConfig struct {
	Boot struct {
		Kernel string `json:"kernel_image_path"`
		Initrd string `json:"initrd_path"`
		Args   string `json:"boot_args"`
	} `json:"boot-source"`
	Drives  []drive `json:"drives"`
	Machine struct {
		CPUs   int `json:"vcpu_count"`
		Memory int `json:"mem_size_mib"`
	} `json:"machine-config"`
	Network [0]struct{} `json:"network-interfaces"`
	Vsock   struct {
		CID    int    `json:"guest_cid"`
		Socket string `json:"uds_path"`
	} `json:"vsock"`
	Entropy struct{} `json:"entropy"`
}

type drive struct {
	ID       string `json:"drive_id"`
	Path     string `json:"path_on_host"`
	Root     bool   `json:"is_root_device"`
	ReadOnly bool   `json:"is_read_only"`
}

func firecracker() artifact.Target {
	return artifact.Target{
		Name:  program,
		Table: table(),
		Tried: "vm.json was checked against Firecracker's swagger file; " +
			"its drives and kernel arguments booted under QEMU, behind stand-ins for the vsock handshake and the jailer",
		Programs:    []string{program, mkfs},
		Optional:    []string{jailer},
		Least:       "1.8", // It brought ACPI, by which Debian's kernel finds the devices.
		VersionArgs: []string{"--version"},
		Install: "put firecracker and jailer, from a release at github.com/firecracker-microvm/firecracker, " +
			"in /usr/local/bin, and install e2fsprogs",
		Needs: []artifact.Need{artifact.Linux, artifact.KVM},
		Check: check(program),
		Lower: lowerFirecracker,
		Bind:  bindFirecracker,
	}
}

var firecrackerFlags = []string{"--no-api", "--config-file", configFile}

func lowerFirecracker(run *artifact.Run) (map[string][]byte, error) {
	run.VM = plan.VM{Kernel: run.VM.Kernel, KVM: true}
	run.Start = append([]string{program, "--id", artifact.IDParameter}, firecrackerFlags...)
	var c vmConfig
	c.Boot.Kernel = artifact.VmlinuxFile
	c.Boot.Initrd = artifact.InitrdFile
	// Firecracker takes a reset from the keyboard's controller as the end, and emulates no more of it.
	c.Boot.Args = kernelArguments("ttyS0", run.Limits) + " reboot=k i8042.noaux i8042.nomux i8042.dumbkbd"
	c.Drives = []drive{
		{ID: "root", Path: artifact.RootDrive, Root: true, ReadOnly: true},
		{ID: "scratch", Path: artifact.ScratchDrive},
	}
	c.Machine.CPUs = cores(run.Limits)
	c.Machine.Memory = mebibytes(run.Limits)
	c.Vsock.CID = 3
	c.Vsock.Socket = socketFile
	data, err := fsutil.JSON(c)
	return map[string][]byte{configFile: data}, err
}

func bindFirecracker(a *artifact.Artifact, h artifact.Host) (*artifact.Launch, error) {
	l, err := launch(a.Run, h)
	if err != nil {
		return nil, err
	}
	l.Start = []string{h.Program(program), "--id", h.ID}
	if h.UID == 0 && h.Programs[jailer] != "" {
		l.Drives.Dir = path.Join("jail", path.Base(h.Resolved), h.ID, "root") // The jailer follows a link before it names the jail.
		l.Drives.Owner = firstJailID + int(crc32.ChecksumIEEE([]byte(h.ID))%jailIDs)
		id := strconv.Itoa(l.Drives.Owner)
		l.Start = []string{
			h.Guest, "stage", stage.HideProcesses, stage.Supervise, "--",
			h.Program(jailer), "--id", h.ID, "--exec-file", h.Resolved, "--uid", id, "--gid", id,
			"--chroot-base-dir", path.Join(h.Dir, "jail"), "--",
		}
		l.Hints = map[string]string{"KVM object": "the jailer makes its own /dev/kvm among agentspec's state, " +
			"which must not be mounted nodev; AGENTSPEC_HOME moves that"}
	} else if h.UID == 0 {
		l.Warnings = []string{"Firecracker runs as root, since its jailer is not installed"}
	}
	l.Start = append(l.Start, firecrackerFlags...)
	l.Entries = []artifact.Entry{{Path: l.Drives.Dir}, {Path: path.Join(l.Drives.Dir, configFile), Data: a.Files[configFile]}}
	l.Vsock = &artifact.Vsock{Socket: path.Join(l.Drives.Dir, socketFile), Port: inside.VsockPort}
	return l, nil
}
