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
	"github.com/agentspec/agentspec/internal/host/exposure"
)

// ResolveMounts returns the real path of each mount's source, by the spec's
// spelling of it, and refuses those that would undo another guard. A source
// that is absent is a warning. If the sandbox is about to start it is an error,
// and directories are searched for sockets as well.
func (s *Spec) ResolveMounts(h exposure.Host, starting bool) (map[string]string, diag.List) {
	var diags diag.List
	sources := map[string]string{}
	for _, m := range s.Plan.Mounts {
		sources[m.Source] = s.HostPath(m.Source, h.Home)
		diags = append(diags, checkMount(s.Plan.Source, m, sources[m.Source], h, starting)...)
	}
	return sources, diags
}

func checkMount(src *diag.Source, m plan.Mount, source string, h exposure.Host, starting bool) diag.List {
	if refusal := h.Mount(source, m.Mode); refusal.Refuses() {
		if source != m.Source {
			refusal.Problem += " (it is " + source + ")"
		}
		return diag.List{RefuseMount(src, m, refusal)}
	}
	search := exposure.Socket
	if starting && m.Mode != plan.Copy {
		search = exposure.SocketWithin
	}
	refusal, err := search(source)
	if refusal.Refuses() {
		return diag.List{RefuseMount(src, m, refusal)}
	}
	if err != nil {
		refusal = exposure.Refusal{Problem: err.Error(), Hint: "create it, or remove the mount"}
		if errors.Is(err, fs.ErrNotExist) {
			refusal.Problem = source + " does not exist"
		}
		if starting {
			return diag.List{RefuseMount(src, m, refusal)}
		}
		return diag.List{RefuseMount(src, m, refusal).AsWarning()}
	}
	if m.Mode == plan.Copy {
		if info, err := os.Stat(source); err == nil && !info.IsDir() {
			return diag.List{RefuseMount(src, m, exposure.Refusal{Problem: "only a directory can be copied", Hint: `use mode: "ro"`})}
		}
		return nil
	}
	if _, err := os.Lstat(filepath.Join(source, ".git")); err == nil {
		message := fmt.Sprintf("the agent can %s the .git in %q, with its tokens and hooks", grant.Verb(m.Mode), m.Source)
		return diag.List{src.AtValue(m.Field.Key("source"), message, "mount a directory within it").AsWarning()}
	}
	return nil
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
