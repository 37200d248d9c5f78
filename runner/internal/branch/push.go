package branch

import (
	"cmp"
	"context"
	"slices"
	"strings"
)

// PushCommand returns the command that publishes the branch, or nil if the repository has no remote that is plainly meant.
func (r *Round) PushCommand(ctx context.Context) []string {
	out, _ := r.user.Line(ctx, "remote")
	remotes := strings.Fields(out)
	settings, _ := r.user.Settings(ctx, `^(branch\..*\.(remote|pushremote)|remote\.pushdefault)$`)
	current, _ := r.user.Line(ctx, "symbolic-ref", "--quiet", "HEAD")
	own := "branch." + r.name
	other := "branch." + strings.TrimPrefix(current, "refs/heads/")
	candidates := []string{
		settings[own+".pushremote"], settings["remote.pushdefault"], settings[own+".remote"], // This is git's own order.
		settings[other+".pushremote"], settings[other+".remote"], "origin",
	}
	if len(remotes) == 1 {
		candidates = append(candidates, remotes[0])
	}
	// A setting may also be "." or an address, which can hold a password.
	remote := cmp.Or(slices.DeleteFunc(candidates, func(name string) bool { return !slices.Contains(remotes, name) })...)
	if remote == "" {
		return nil
	}
	command := []string{"git", "push"}
	if settings[own+".remote"] == "" {
		command = append(command, "-u")
	}
	if strings.HasPrefix(remote, "-") {
		command = append(command, "--")
	}
	// To git push, a leading + means to force, and a name that a tag has too is an error.
	name := r.name
	if full, _ := r.user.Line(ctx, "rev-parse", "--symbolic-full-name", name); full != r.ref || name[0] == '+' || name == "tag" {
		name = r.ref
	}
	return append(command, remote, name)
}
