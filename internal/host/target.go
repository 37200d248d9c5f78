package host

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/text"
)

const inspectTimeout = 30 * time.Second

// Missing returns the programs of a target that this host lacks.
func Missing(t artifact.Target) []string {
	return slices.DeleteFunc(slices.Clone(t.Programs), func(name string) bool { return Program(name) != "" })
}

// Installed returns an error that says how to install a target, unless this host has its programs.
func Installed(t artifact.Target) error {
	if missing := Missing(t); len(missing) > 0 {
		verb := "is"
		if len(missing) > 1 {
			verb = "are"
		}
		return advice.Errorf(t.Install, "target %s needs %s, which %s not installed", t.Name, text.Join(missing, "and"), verb)
	}
	return nil
}

// Available reports whether a target is for this system, and is installed.
func Available(t artifact.Target) bool {
	return Local.WrongSystem(t.Needs) == nil && len(Missing(t)) == 0
}

// Inspect asks about a target's daemon, if it has one that is installed.
func Inspect(ctx context.Context, t artifact.Target) (artifact.Engine, error) {
	if t.Inspect == nil || len(Missing(t)) > 0 {
		return artifact.Engine{}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, inspectTimeout)
	defer cancel()
	return t.Inspect(func(args ...string) (string, error) {
		return Tool{Dir: "/", Env: Inherited(t)}.Run(ctx, append([]string{Program(t.Programs[0])}, args...), nil)
	})
}

// PlatformOf returns the platform of a sandbox whose engine has none of its own.
func PlatformOf(t artifact.Target, img plan.Image) plan.Platform {
	switch {
	case img.Kind == plan.MachineImage:
		return slices.Min(slices.Collect(maps.Keys(img.Pin.Platforms)))
	case t.Hosted:
		return Native
	}
	return Platform
}
