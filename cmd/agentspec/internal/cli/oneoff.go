package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/project"
)

const maxEnvFile = 1 << 20

// oneOffFlags are the flags of run that grant something to that run alone.
type oneOffFlags struct {
	env, envFiles, mounts, hosts, denied, ports []string
	image                                       string

	set *pflag.FlagSet
}

func (f *oneOffFlags) define(flags *pflag.FlagSet) {
	f.set = flags
	flags.StringArrayVarP(&f.env, "env", "e", nil, "set a variable for this run, as `NAME[=VALUE]`; with no value, to your own")
	flags.StringArrayVar(&f.envFiles, "env-file", nil, "set the variables in `FILE` for this run")
	flags.StringArrayVar(&f.mounts, "mount", nil, "mount `SRC:DST[:MODE]` for this run; MODE is ro (the default), rw or copy")
	flags.StringArrayVar(&f.hosts, "allow", nil, "let this run reach `HOST[:PORT]`, read a URL or use a preset")
	flags.StringArrayVar(&f.denied, "deny", nil, "keep this run from `HOST`, whatever the spec allows")
	flags.StringArrayVar(&f.ports, "port", nil, "serve the sandbox's `PORT` to this machine")
	flags.StringVar(&f.image, "image", "", "run in `IMAGE` in place of the spec's; with it, no spec is needed")
}

// request returns the grants that the flags spell. The compiler checks what they mean.
func (f *oneOffFlags) request() (plan.OneOff, error) {
	o := plan.OneOff{Hosts: f.hosts, Image: f.image}
	if f.set.Changed("image") && f.image == "" {
		return o, usagef("for example:  --image host", "--image is empty")
	}
	for _, typed := range f.denied {
		hosts, err := hostsToDeny(typed)
		if err != nil {
			return o, err
		}
		o.Denied = append(o.Denied, hosts)
	}
	for _, typed := range f.mounts {
		parts := strings.Split(typed, ":")
		if len(parts) < 2 || len(parts) > 3 || parts[0] == "" || parts[1] == "" {
			return o, usagef("for example:  --mount ./data:/data:ro", "--mount takes SRC:DST[:MODE], and not %q", typed)
		}
		mount := plan.Mount{Source: parts[0], Path: parts[1]}
		if len(parts) == 3 {
			mount.Mode = plan.Mode(parts[2])
		}
		o.Mounts = append(o.Mounts, mount)
	}
	for _, typed := range f.ports {
		port, err := strconv.ParseUint(typed, 10, 16)
		if err != nil || port == 0 {
			return o, usagef("write the sandbox's port alone, from 1 to 65535", "--port cannot be %q", typed)
		}
		o.Ports = append(o.Ports, uint16(port))
	}
	var err error
	o.Env, err = f.variables()
	return o, err
}

// variables reads the files in their order, and then -e. The last value of a name holds.
func (f *oneOffFlags) variables() (map[string]string, error) {
	env := map[string]string{}
	for _, name := range f.envFiles {
		data, err := readInput("--env-file", name, maxEnvFile)
		if err != nil {
			return nil, err
		}
		values, err := project.ParseEnvFile("--env-file "+name, data)
		if err != nil {
			return nil, usageError{err}
		}
		maps.Copy(env, values)
	}
	for i, typed := range f.env {
		name, value, set := strings.Cut(typed, "=")
		if !set {
			value, set = os.LookupEnv(name)
		}
		if !set {
			if strings.Trim(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_") != "" { // It may be a value that has lost its name.
				name = fmt.Sprint("number ", i+1)
			}
			return nil, usagef("export it, or write  -e NAME=VALUE", "-e %s has no value, and your environment has none for it", name)
		}
		env[name] = value
	}
	return env, nil
}

// readInput reads the file that a flag names, which may be a pipe. "-" is standard input.
func readInput(flag, name string, limit int64) ([]byte, error) {
	source := os.Stdin
	if name != "-" {
		if err := git.CheckTypedPath(name); err != nil {
			return nil, fmt.Errorf("%s: %w", flag, err)
		}
		file, err := os.Open(name)
		if err != nil {
			return nil, usagef("check the path after "+flag, "%s: %w", flag, err)
		}
		defer file.Close()
		source = file
	}
	data, err := fsutil.ReadAll(source, limit)
	if err != nil {
		return nil, usagef(fmt.Sprintf("name a file of up to %d KiB", limit>>10), "cannot read %s %s: %w", flag, name, err)
	}
	return data, nil
}

// openToRun opens the project that a request is for, and returns its directory too.
// If no spec is found, a request that has an image of its own goes without.
func openToRun(ctx context.Context, in invocation, o project.Options, request project.Request) (*project.Project, string, error) {
	path, err := in.specPath(ctx)
	dir := filepath.Dir(path)
	failure, _ := errors.AsType[*advice.Error](err)
	switch {
	case err == nil && !in.noSpec:
		p, err := project.Open(ctx, path, o)
		return p, dir, err
	case err == nil:
	case failure == nil || failure.Option != advice.FindSpec:
		return nil, "", err
	case request.Resume != "" || request.Fork.Run != "":
		workspace, err := in.workspace(ctx)
		if err != nil {
			return nil, "", err
		}
		dir = workspace.Dir()
	case request.OneOff.Image != "":
		here := fsutil.RealPath(".")
		dir = cmp.Or(git.Top(here), here)
	default:
		return nil, "", advice.Errorf("write one with  agentspec init  or name one with -f; or go without, as in  --image host", "%v", err)
	}
	p, err := project.OpenWithoutSpec(ctx, dir, o)
	return p, dir, err
}
