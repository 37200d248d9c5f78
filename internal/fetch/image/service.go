package image

import (
	"math"
	"path"
	"slices"
	"strconv"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/agentspec/agentspec/compiler/plan"
)

// maxExposed bounds the ports that are taken from an image, since a guest listens on each.
const maxExposed = 256

// variantOf returns all that a pin can say of an image with this configuration.
func variantOf(d plan.Digest, config v1.Config) plan.Variant {
	service := &plan.ServiceDefaults{
		Entrypoint: slices.Concat(config.Entrypoint),
		Dir:        config.WorkingDir,
		Ports:      exposedPorts(config),
		Health:     healthCommand(config),
		StopSignal: config.StopSignal,
	}
	for dir := range config.Volumes {
		service.Volumes = append(service.Volumes, path.Join("/", dir))
	}
	slices.Sort(service.Volumes)
	service.Volumes = slices.Compact(service.Volumes)
	return plan.Variant{
		Digest:  d,
		User:    config.User,
		Env:     slices.Concat(config.Env),
		Command: slices.Concat(config.Entrypoint, config.Cmd),
		Service: service,
	}
}

// exposedPorts returns the TCP ports of EXPOSE, which are spelled "5432" or "5432/tcp".
func exposedPorts(config v1.Config) (ports []uint16) {
	for exposed := range config.ExposedPorts {
		port, err := strconv.Atoi(strings.TrimSuffix(strings.ToLower(exposed), "/tcp"))
		if err == nil && port > 0 && port <= math.MaxUint16 {
			ports = append(ports, uint16(port))
		}
	}
	slices.Sort(ports)
	ports = slices.Compact(ports)
	return ports[:min(len(ports), maxExposed)]
}

// healthCommand returns the command of HEALTHCHECK. Its first word says whether a shell reads the rest.
func healthCommand(config v1.Config) []string {
	if config.Healthcheck == nil || len(config.Healthcheck.Test) < 2 {
		return nil
	}
	test := config.Healthcheck.Test
	switch {
	case test[0] == "CMD":
		return test[1:]
	case test[0] != "CMD-SHELL":
		return nil
	case len(config.Shell) > 0:
		return slices.Concat(config.Shell, test[1:])
	}
	return slices.Concat([]string{"/bin/sh", "-c"}, test[1:])
}
