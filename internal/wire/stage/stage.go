// Package stage runs an OCI runtime in namespaces of its own, so that mounts can
// be made for it without root and without touching the host's. It runs on the
// host, as a mode of the small agentspec-guest program.
package stage

// RemoveCgroups takes a sandbox's id and no command, and removes its cgroups. A runtime
// that is killed between making them and saving its state does not know of them.
const RemoveCgroups = "remove-cgroups"

// The steps, which [Main] takes as arguments before "--" and the command.
const (
	// OverlayRoot mounts a writable view of ./image at ./rootfs.
	OverlayRoot = "overlay-root"
	// OverlayOption, with a directory, mounts on it the layers that lie beside it.
	OverlayOption = "overlay="
	// OwnMounts asks for no more than the mount namespace that every stage has.
	OwnMounts = "own-mounts"
	// HideCgroup2 covers the cgroup v2 tree of a host that has both versions.
	HideCgroup2 = "hide-cgroup2"
	// HideProcesses gives the command a PID namespace, in which a stale process id names nothing.
	HideProcesses = "hide-processes"
	// Supervise, with HideProcesses, stays as the command's parent, so that it dies with the runner even after changing its user.
	Supervise = "supervise"
)

// The layers of the overlay at DIR are in DIR with LayersSuffix. The lower ones are numbered from 0, the topmost.
const (
	LayersSuffix = ".layers"
	Lower        = "lower"
	Upper        = "upper"
	Work         = "work"
)
