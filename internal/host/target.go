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

// Inspect asks an installed target's runtime about its version and its daemon, for a run.
// One that runs bundles by itself is not asked, since that would add much to so quick a start.
func Inspect(ctx context.Context, t artifact.Target) (artifact.Engine, error) {
	if t.Bundles {
		return artifact.Engine{}, nil
	}
	return inspect(ctx, t)
}

func inspect(ctx context.Context, t artifact.Target) (engine artifact.Engine, err error) {
	if len(Missing(t)) > 0 {
		return engine, nil
	}
	ctx, cancel := context.WithTimeout(ctx, inspectTimeout)
	defer cancel()
	ask := func(args ...string) (string, error) {
		return Tool{Dir: "/", Env: Inherited(t)}.Run(ctx, append([]string{Program(t.Programs[0])}, args...), nil)
	}
	if t.Inspect != nil {
		if engine, err = t.Inspect(ask); err != nil {
			return engine, err
		}
	}
	if t.VersionArgs != nil {
		said, _ := ask(t.VersionArgs...) // If it cannot run at all, the start of a sandbox says so.
		engine.Version = firstVersion(said)
	}
	return engine, checkVersion(t, engine.Version)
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
