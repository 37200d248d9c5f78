package artifact

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/wire/inside"
)

// A Launch is an Artifact made ready for one run.
type Launch struct {
	Commands
	Entries    []Entry // to be made in the sandbox's directory, in order
	Unenforced []Gap   // what the Artifact asks for and this host cannot give
	Warnings   []string
	Hints      map[string]string // what to do if the runtime's words hold some text, in any case

	// Ready, if set, is asked after the steps until it is true, and again whenever a channel that resumes is cut.
	// Its Ask takes a whole argument list. An error says why the sandbox will never be ready, or is gone, unless it is [Pending].
	Ready func(Ask) (bool, error)

	// Explain, if set, prints what the guest said. It is run when the sandbox has not started, before Cleanup.
	Explain []string

	Root inside.Root
	Temp string            // a hosted sandbox's temporary directory, if that lies outside Root
	Env  map[string]string // for some NAME=VALUE of the artifact's, the value that it has on this host

	StartTimeout time.Duration // how long the guest may take to answer, if that is longer than usual

	HandsOver bool // Start passes a further descriptor on to the guest, for package handover
	Streamed  bool // the workspace and the read-only mounts travel over the channel
	CopyRoot  bool // RootDir must be a copy of the image
	Load      *Load
	Drives    *Drives
	Vsock     *Vsock
}

// Pending is why a sandbox is not ready yet, although it may come to be.
type Pending string

func (p Pending) Error() string { return string(p) }

// Hint returns what to do about a failure, or "".
func (l *Launch) Hint(said string) string {
	for _, text := range slices.Sorted(maps.Keys(l.Hints)) {
		if strings.Contains(strings.ToLower(said), strings.ToLower(text)) {
			return l.Hints[text]
		}
	}
	return ""
}

// A Load gives an engine the image, with the guest in it and with every file given to one owner.
type Load struct {
	Name     string
	Registry string   // if set, it is pushed to this repository, and the launch is bound again
	Archive  bool     // it is read as an OCI archive, and not as the files themselves
	Have     []string // succeeds if the engine has it; without this, the runner remembers
	Import   []string // reads it as an archive
	Sees     []string // succeeds if the engine sees the sandbox's directory
	UID, GID int
	Dirs     []string // directories that are added if the image lacks them
	Files    []string // files directly in "/" that are added, empty, if the image lacks them
}

// Drives asks for the files that a virtual machine boots from.
type Drives struct {
	Dir     string // where they go, within the sandbox's directory
	Owner   int    // if not zero, who must own Dir and the scratch drive
	Scratch plan.Bytes
	ATA     bool // the machine has no virtio: its drives are ATA disks, and its channel is ChannelDrive
}

// A Vsock is where the channel is, behind Firecracker's handshake.
type Vsock struct {
	Socket string // within the sandbox's directory
	Port   uint32
}

// An Entry is a directory, or a symlink if Link is set, or a file if Data or Copy is.
type Entry struct {
	Path string
	Link string
	Data []byte
	Copy string // the path of a program
}

// A Gap is a requirement that a host cannot meet.
type Gap struct {
	Requirement plan.Requirement
	Why         string
}

// What the runner puts in the sandbox's directory.
const (
	WorkspaceDir = "workspace" // the private copy
	ImageDir     = "image"     // the unpacked image, which must not change; absent for the host
	RootDir      = "rootfs"    // made by the Launch; in a standalone bundle, a copy of the image
	GuestFile    = "guest"     // in a standalone bundle, a copy of the guest
)

// The files of [Drives].
const (
	KernelFile   = "kernel"  // in a form that QEMU or a boot loader boots
	VmlinuxFile  = "vmlinux" // uncompressed
	InitrdFile   = "initrd"  // the guest as init, and the kernel's drivers
	RootDrive    = "root.ext4"
	ScratchDrive = "scratch.ext4"
	ChannelDrive = "channel.raw"
)
