package runner

import (
	"cmp"
	"os"
	"path"
	"path/filepath"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/internal/wire/inside"
)

// guard has the guest try the cheap probes before the command starts.
func (s *supervisor) guard() {
	marker := ".git/agentspec-shared"
	if s.job.Resume != "" { // the agent may have left anything in the place of .git
		marker = "." + newID()
	}
	run, shared := s.job.artifact.Run, !s.launch.Streamed
	check := channel.Preflight{Network: s.target().Network, Canary: s.path(recordFile), ReadOnly: map[string]bool{}}
	if shared {
		check.Marker = s.launch.Root.Path(path.Join(inside.Workspace, marker))
	}
	if shared && !s.target().Hosted && len(run.Mounts) > 0 {
		check.ReadOnly[inside.SecretsDir] = false // it may lie within one
		for _, b := range run.Binds("", s.host.Source) {
			check.ReadOnly[b.Path] = b.ReadOnly
		}
	}
	s.work.Preflight, s.work.Cleared = check, func(wrong string) error {
		if shared && os.Remove(filepath.Join(s.volume().Top(), marker)) != nil && wrong == "" {
			wrong = "what the sandbox writes in its workspace does not reach this machine"
		}
		if wrong == "" || s.job.onlyProbes() {
			return nil
		}
		hint := cmp.Or(s.launch.Hint(wrong), "see what else is broken with  agentspec verify --target "+string(run.Target))
		return advice.Errorf(hint, "the sandbox is not as promised, so nothing was run: %s", wrong)
	}
}
