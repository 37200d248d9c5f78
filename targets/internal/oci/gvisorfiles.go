package oci

import (
	"fmt"
	"path"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/agentspec/agentspec/internal/wire/inside"
)

// By default gVisor asks the host about a file at each use, in case it has changed there. Nothing but the sandbox
// writes its workspace, home and caches, so it can remember those. What it writes still reaches the host at once.
const exclusiveMounts = "--file-access-mounts=exclusive"

// rememberedFiles returns the flag for how many files gVisor remembers. Each holds up to three of its descriptors,
// and some must be left for the files that programs have open.
func rememberedFiles(maxOpen uint64) string {
	const spared, least, most = 2048, 64, 100_000
	return fmt.Sprint("--dcache=", min(least+(max(maxOpen, spared)-spared)/4, most))
}

// shareHostMounts has gVisor go on asking about each mount of the user's own files, which may change while it runs.
// Those are the ones whose source lies outside the sandbox's directory.
func shareHostMounts(config *specs.Spec) {
	named := map[string]bool{} // gVisor goes by the source, and refuses to start if one is named twice.
	for i, m := range config.Mounts {
		if m.Type != "bind" || !path.IsAbs(m.Source) || m.Destination == inside.Guest || named[m.Source] {
			continue
		}
		named[m.Source] = true
		if config.Annotations == nil {
			config.Annotations = map[string]string{}
		}
		for key, value := range map[string]string{"source": m.Source, "type": "bind", "share": "shared"} {
			config.Annotations[fmt.Sprintf("dev.gvisor.spec.mount.host%d.%s", i, key)] = value
		}
	}
}
