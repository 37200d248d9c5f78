package memory

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// softMemoryLimit has the collector work harder before thousands of the sandbox's connections double the heap.
const softMemoryLimit = 384 << 20

// Limit sets that limit, and after each collection keeps it half above what is in use.
// Under a fixed one, a million files or a thousand jobs would have the collector run without pause.
func Limit() {
	if os.Getenv("GOMEMLIMIT") == "" {
		followHeap(0)
	}
}

func followHeap(inUse uint64) {
	debug.SetMemoryLimit(max(softMemoryLimit, int64(inUse+inUse/2)))
	runtime.AddCleanup(new([64]byte), func(samples []metrics.Sample) {
		metrics.Read(samples)
		followHeap(samples[0].Value.Uint64() + samples[1].Value.Uint64())
	}, []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}})
}
