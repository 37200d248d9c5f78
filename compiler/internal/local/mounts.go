// Package local holds a Plan to this host: where its mounts and secrets really are, and where the user has installed its agent.
package local

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/internal/spec"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/access"
	"github.com/agentspec/agentspec/internal/access/grant"
	"github.com/agentspec/agentspec/internal/host/exposure"
)

// A Search says how closely the sources of mounts are looked at.
type Search int

// The searches.
const (
	// Quick looks at each source itself. One that is absent is a warning.
	Quick Search = iota
	// Present makes an absent source an error.
	Present
	// Thorough is for a sandbox that is about to start, and also searches directories for sockets.
	Thorough
)

// ResolveMounts returns the real path of each mount's source, by the spec's
// spelling of it, and refuses those that would undo another guard.
func ResolveMounts(s *spec.Spec, h exposure.Host, how Search) (map[string]string, diag.List) {
	var diags diag.List
	sources := map[string]string{}
	for _, m := range access.AllMounts(s.Plan) {
		sources[m.Source] = s.HostPath(m.Source, h.Home)
		diags = append(diags, checkMount(s.Plan.Source, m, sources[m.Source], h, how)...)
	}
	return sources, diags
}

func checkMount(src *diag.Source, m plan.Mount, source string, h exposure.Host, how Search) (warnings diag.List) {
	if refusal := h.Mount(source, m.Mode); refusal.Refuses() {
		if source != m.Source {
			refusal.Problem += " (it is " + source + ")"
		}
		return diag.List{spec.RefuseMount(src, m, refusal)}
	}
	search := exposure.Socket
	if how == Thorough && m.Mode != plan.Copy {
		search = exposure.SocketWithin
	}
	refusal, err := search(source)
	if refusal.Refuses() {
		return diag.List{spec.RefuseMount(src, m, refusal)}
	}
	if err != nil {
		refusal = exposure.Refusal{Problem: err.Error(), Hint: "create it, or remove the mount"}
		if errors.Is(err, fs.ErrNotExist) {
			refusal.Problem = source + " does not exist"
		}
		if how != Quick {
			return diag.List{spec.RefuseMount(src, m, refusal)}
		}
		return diag.List{spec.RefuseMount(src, m, refusal).AsWarning()}
	}
	if login, found := exposure.LoginWithin(source, h.Home); found {
		message := fmt.Sprintf("the agent can read %s in %q", login.Problem, m.Source)
		warnings = append(warnings, src.AtValue(m.Field.Key("source"), message, login.Hint).AsWarning())
	}
	if m.Mode == plan.Copy {
		if info, err := os.Stat(source); err == nil && !info.IsDir() {
			refusal = exposure.Refusal{Problem: "only a directory can be copied", Hint: `use mode: "ro"`}
			return diag.List{spec.RefuseMount(src, m, refusal)}
		}
		return warnings
	}
	if _, err := os.Lstat(filepath.Join(source, ".git")); err == nil {
		message := fmt.Sprintf("the agent can %s the .git in %q, with its tokens and hooks", grant.Verb(m.Mode), m.Source)
		warnings = append(warnings, src.AtValue(m.Field.Key("source"), message, "mount a directory within it").AsWarning())
	}
	return warnings
}
