package docker

import (
	"time"

	"github.com/agentspec/agentspec/runner/internal/docker/create"
)

// These bound what the requests of one run can take of the runner's memory, files and goroutines.
const (
	maxConnections = 256            // Each follower of logs or events, each wait and each attachment has a connection.
	maxHeader      = 64 << 10       // bytes of a request's line and headers
	maxBody        = create.MaxBody // bytes of a request's JSON
	maxDrain       = 64 << 20       // bytes of a refused request that are read, so that its client gets to the reply
	maxArchive     = 2 << 30        // bytes of an archive, in or out, and after decompression
	maxTransfers   = 16             // archives in transit; further ones wait

	maxContainers = 256      // in any state, unless more may run at once
	maxRetained   = 32 << 20 // bytes of the requests that made the containers and execs that exist
	maxLog        = 8 << 20  // bytes of a container's latest output, on disk
	maxPorts      = 256      // published, by all containers together
	maxExecs      = 64       // running in one container
	maxKeptExecs  = 256      // of one container in any state; the oldest that does not run is forgotten
	maxNetworks   = 64
	maxAliases    = 32       // of a container on one network
	maxLabels     = 16 << 10 // bytes of the labels of a network or a volume
	maxEvents     = 4 << 20  // bytes of the latest events
	maxLinks      = 40       // symlinks in a chain

	maxProbes        = 5       // results of a container's health check
	maxProbeOutput   = 4 << 10 // bytes of each
	minProbeInterval = 50 * time.Millisecond
)

// A sandbox gets so long to answer.
const (
	copyPatience      = 10 * time.Minute // for all of a container's mounts, in or out
	listeningPatience = 2 * time.Second
)
