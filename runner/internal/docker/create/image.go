package create

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	dockerspec "github.com/moby/docker-image-spec/specs-go/v1"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"

	"github.com/agentspec/agentspec/runner/internal/docker/mounts"
)

// WithImage returns the request with its image's defaults, by Docker's rules. The image is as hostile as the request.
// In the result, each of Config.Env has a value, and Config.StopSignal is empty or is one that [Signal] takes.
func (r Request) WithImage(image dockerspec.DockerOCIImageConfig) (Request, error) {
	c := &r.Config
	if len(c.Entrypoint) == 0 && len(c.Cmd) == 0 {
		c.Cmd = image.Cmd
	}
	if c.Entrypoint == nil {
		c.Entrypoint = image.Entrypoint
	}
	if slices.Equal(c.Entrypoint, []string{""}) { // This is how a client clears the image's.
		c.Entrypoint = nil
	}
	if len(r.Args()) == 0 {
		return Request{}, errors.New("no command specified: the image has none, so give one")
	}
	c.Env = MergeEnv(image.Env, c.Env)
	c.User = cmp.Or(c.User, image.User)
	if c.WorkingDir == "" && image.WorkingDir != "" {
		c.WorkingDir = path.Join("/", image.WorkingDir)
	}
	if len(c.Shell) == 0 {
		c.Shell = image.Shell
	}
	if c.StopSignal == "" && checkSignal(image.StopSignal) == nil {
		c.StopSignal = image.StopSignal
	}
	c.Labels = overlay(image.Labels, c.Labels)
	c.Healthcheck = mergeHealth(image.Healthcheck, c.Healthcheck)
	if err := r.checkProcess(); err != nil {
		return Request{}, fmt.Errorf("the image cannot be used: its %w", err)
	}
	if err := r.addImageVolumes(image.Volumes); err != nil {
		return Request{}, err
	}
	if err := r.addImagePorts(image.ExposedPorts); err != nil {
		return Request{}, err
	}
	return r, nil
}

// checkProcess checks the values that an image may have given to the container's process.
func (r Request) checkProcess() error {
	if err := checkArguments(r.Args()); err != nil {
		return fmt.Errorf("command %w", err)
	}
	if err := checkArguments(r.Config.Shell); err != nil {
		return fmt.Errorf("SHELL %w", err)
	}
	if err := checkEnv(r.Config.Env); err != nil {
		return fmt.Errorf("ENV %w", err)
	}
	if err := checkWord(r.Config.User); err != nil {
		return fmt.Errorf("USER %w", err)
	}
	if err := checkDir(r.Config.WorkingDir); err != nil {
		return fmt.Errorf("WORKDIR %w", err)
	}
	return nil
}

// Args returns the program and its arguments.
func (r Request) Args() []string { return slices.Concat(r.Config.Entrypoint, r.Config.Cmd) }

// MergeEnv returns the variables of base with those of over. A name with no "=" unsets a variable.
func MergeEnv(base, over []string) []string {
	all := slices.Concat(base, over)
	seen := map[string]bool{}
	var merged []string
	for _, variable := range slices.Backward(all) {
		name, _, set := strings.Cut(variable, "=")
		if set && name != "" && !seen[name] {
			merged = append(merged, variable)
		}
		seen[name] = true
	}
	slices.Reverse(merged)
	return merged
}

func overlay[K comparable, V any](base, over map[K]V) map[K]V {
	merged := map[K]V{}
	maps.Copy(merged, base)
	maps.Copy(merged, over)
	return merged
}

func (r *Request) addImageVolumes(volumes map[string]struct{}) error {
	r.Mounts = slices.Clone(r.Mounts)
	for _, dir := range slices.Sorted(maps.Keys(volumes)) {
		dir = path.Join("/", dir)
		if r.hasMount(dir) || mounts.CheckTarget(dir) != nil {
			continue
		}
		if len(r.Mounts) == maxMounts {
			return fmt.Errorf("a container can have at most %d mounts, with the volumes of its image", maxMounts)
		}
		r.Mounts = append(r.Mounts, mounts.Mount{Kind: mounts.Volume, Target: dir})
	}
	r.Config.Volumes = overlay(volumes, r.Config.Volumes)
	return nil
}

func (r *Request) addImagePorts(exposed map[string]struct{}) error {
	ports := network.PortSet{}
	for text := range exposed {
		if port, err := network.ParsePort(text); err == nil && isPort(port) {
			ports[port] = struct{}{}
		}
	}
	r.Config.ExposedPorts = overlay(ports, r.Config.ExposedPorts)
	r.Published = slices.Clone(r.Published)
	return r.listPorts()
}

func mergeHealth(image, given *container.HealthConfig) *container.HealthConfig {
	if image == nil || given == nil {
		return cmp.Or(given, image)
	}
	merged := container.HealthConfig{
		Test:          given.Test,
		Interval:      cmp.Or(given.Interval, image.Interval),
		Timeout:       cmp.Or(given.Timeout, image.Timeout),
		StartPeriod:   cmp.Or(given.StartPeriod, image.StartPeriod),
		StartInterval: cmp.Or(given.StartInterval, image.StartInterval),
		Retries:       cmp.Or(given.Retries, image.Retries),
	}
	if len(merged.Test) == 0 {
		merged.Test = image.Test
	}
	return &merged
}

// Health returns the container's health check, or nil if it has none.
func (r Request) Health() *Health {
	h := r.Config.Healthcheck
	if h == nil || len(h.Test) == 0 || h.Test[0] == "NONE" || checkHealthTest(h.Test) != nil {
		return nil
	}
	args := h.Test[1:]
	if h.Test[0] == "CMD-SHELL" {
		shell := r.Config.Shell
		if len(shell) == 0 {
			shell = []string{"/bin/sh", "-c"}
		}
		args = slices.Concat(shell, args)
	}
	period := func(given, fallback time.Duration) time.Duration {
		if given < container.MinimumDuration {
			return fallback
		}
		return given
	}
	return &Health{
		Args:          args,
		Interval:      period(h.Interval, 30*time.Second),
		Timeout:       period(h.Timeout, 30*time.Second),
		StartPeriod:   period(h.StartPeriod, 0),
		StartInterval: period(h.StartInterval, 5*time.Second),
		Retries:       cmp.Or(max(h.Retries, 0), 3),
	}
}
