package supervise

import (
	"fmt"
	"os"
	"path"
	"path/filepath"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/internal/wire/inside"
	"github.com/agentspec/agentspec/runner/internal/state"
)

// preflight returns the cheap probes that the guest tries before the command starts, and what judges their result.
func (r *run) preflight(b *box) (check channel.Preflight, judge func(wrong string) error) {
	marker := ".git/agentspec-shared"
	if r.job.resumes() { // The agent may have left anything in the place of .git.
		marker = "." + state.NewID()
	}
	spec := b.Artifact.Run
	shared := !b.Launch.Streamed
	// The marker shows that a volume is shared: the workspace, or the first of a service's.
	marked := shared && len(spec.Volumes) > 0
	if spec.Service != nil {
		marker = "." + state.NewID()
	}
	check = channel.Preflight{Network: b.target().Network, Canary: r.record.Path(state.RecordFile), ReadOnly: map[string]bool{}}
	if marked {
		check.Marker = b.Launch.Root.Path(path.Join(spec.Volumes[0].Path, marker))
	}
	if shared && !b.target().Hosted && len(spec.Mounts) > 0 {
		check.ReadOnly[inside.SecretsDir] = false // It may lie within a mount.
		for _, bind := range spec.Binds("", b.Host.Source) {
			check.ReadOnly[bind.Path] = bind.ReadOnly
		}
	}
	return check, func(wrong string) error {
		if marked {
			err := os.Remove(filepath.Join(b.VolumeDir(spec.Volumes[0]).Top(), marker))
			if err != nil && wrong == "" && spec.Service != nil {
				wrong = "what the service writes in its data does not reach this machine"
			} else if err != nil && wrong == "" {
				wrong = "what the sandbox writes in its workspace does not reach this machine"
			}
		}
		if wrong == "" || r.job.onlyProbes() {
			return nil
		}
		broken := fmt.Errorf("the sandbox is not as promised, so nothing was run: %s", wrong)
		if hint := b.Launch.Hint(wrong); hint != "" {
			return advice.Wrap(broken, hint)
		}
		return advice.About(advice.VerifyTarget, string(spec.Target), broken, "verify the target to see what else is broken")
	}
}
