package specfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/access/grant"
	"github.com/agentspec/agentspec/internal/base/fsutil"
)

// A Host names what no mount may expose or change. All paths are real ones.
type Host struct {
	Home     string
	Own      []string // agentspec's configuration, state and cache
	Repos    []string // the git directories that the workspace belongs to
	Programs []string // agentspec's executables
}

// ResolveMounts returns the real path of each mount's source, by the spec's
// spelling of it, and refuses those that would undo another guard. A source
// that is absent is a warning. If the sandbox is about to start it is an error,
// and directories are searched for sockets as well.
func (s *Spec) ResolveMounts(h Host, starting bool) (map[string]string, diag.List) {
	var diags diag.List
	sources := map[string]string{}
	for _, m := range s.Plan.Mounts {
		source := s.HostPath(m.Source, h.Home)
		sources[m.Source] = source
		problem, hint := s.exposes(source, m.Mode, h)
		if problem != "" && source != m.Source {
			problem += " (it is " + source + ")"
		}
		var err error
		if problem == "" {
			problem, err = findChannel(source, starting && m.Mode != plan.Copy)
			hint = socketHint
		}
		if _, gitErr := os.Lstat(filepath.Join(source, ".git")); gitErr == nil && problem == "" && m.Mode != plan.Copy {
			diags = append(diags, s.Plan.Source.AtValue(m.Field.Key("source"),
				fmt.Sprintf("the agent can %s the .git in %q, with its tokens and hooks", grant.Verb(m.Mode), m.Source), "mount a directory within it").AsWarning())
		}
		if info, err := os.Stat(source); err == nil && !info.IsDir() && m.Mode == plan.Copy && problem == "" {
			problem, hint = "only a directory can be copied", `use mode: "ro"`
		}
		if problem != "" {
			diags = append(diags, refuseMount(s.Plan.Source, m, problem, hint))
		} else if err != nil {
			problem = err.Error()
			if errors.Is(err, fs.ErrNotExist) {
				problem = source + " does not exist"
			}
			d := refuseMount(s.Plan.Source, m, problem, "create it, or remove the mount")
			if !starting {
				d = d.AsWarning()
			}
			diags = append(diags, d)
		}
	}
	return sources, diags
}

// HostPath returns the real path for one that the spec gives.
func (s *Spec) HostPath(p, home string) string { return hostPath(p, s.Workspace, home) }

func hostPath(p, dir, home string) string { return fsutil.RealPath(Spelled(p, dir, home)) }

// Spelled makes a host path absolute, from dir or home, and follows no symlink.
func Spelled(p, dir, home string) string {
	if rest, ok := strings.CutPrefix(p, "~/"); ok {
		p = filepath.Join("/", home, rest)
	} else if !filepath.IsAbs(p) {
		p = filepath.Join(dir, p)
	}
	return p
}

// exposes judges a source by what it is on this host. Directories are compared by identity, since a disk can have several names for one.
func (s *Spec) exposes(source string, mode plan.Mode, h Host) (problem, hint string) {
	switch {
	case fsutil.Inside(h.Home, source):
		return holdsHome, narrower
	case fsutil.Inside(s.Workspace, source):
		return holdsWorkspace, workspaceHint
	case fsutil.Inside(source, s.Workspace) && mode != plan.ReadOnly:
		return writesWorkspace, writesWorkspaceHint
	}
	for _, own := range h.Own {
		if fsutil.Intersect(own, source) {
			return "agentspec keeps its approvals, runs or images there", narrower
		}
	}
	for _, repo := range h.Repos {
		if fsutil.Intersect(repo, source) {
			return "it exposes this repository's git directory", narrower
		}
	}
	for _, program := range h.Programs {
		if mode == plan.ReadWrite && fsutil.Inside(program, source) {
			return "the agent could replace agentspec itself", `use mode: "ro"`
		}
	}
	return badPlace(source, h.Home, mode, fsutil.Inside)
}

// findChannel looks for a socket or a named pipe. Either leads to a process of
// the host, even through a read-only mount.
func findChannel(source string, deep bool) (problem string, err error) {
	if _, err := os.Stat(source); err != nil {
		return "", err
	}
	err = filepath.WalkDir(source, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case errors.Is(err, fs.ErrNotExist), errors.Is(err, fs.ErrPermission):
			return nil // gone, or as closed to the sandbox as it is to its user
		case err != nil:
			return err
		case entry.Type()&fs.ModeSocket != 0:
			problem = fmt.Sprintf("%s is a socket", path)
		case entry.Type()&fs.ModeNamedPipe != 0:
			problem = fmt.Sprintf("%s is a named pipe", path)
		case deep:
			return nil
		}
		return fs.SkipAll
	})
	return problem, err
}
