package supervise

import (
	"os"
	"path"
	"strings"

	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/runner/internal/note"
)

// writeNote tells the agent of its sandbox. A failure is only a warning, or an agent could keep its run from being resumed.
func (r *run) writeNote() {
	b := r.main
	agent := b.Artifact.Run.Agent
	if agent == nil || len(agent.Note.Files) == 0 || r.job.layer != nil {
		return
	}
	for _, v := range b.Artifact.Run.Volumes {
		if v.Kind != artifact.HomeVolume {
			continue
		}
		if err := b.writeNote(v, note.Text(b.Artifact, b.Host.Platform, r.record.Name)); err != nil {
			r.workspace().Tellf("warning: agent %s is not told of its sandbox in %s: %v", agent.Name, text.Name("~/"+agent.Note.Files[0]), err)
		}
	}
}

func (b *box) writeNote(v artifact.Volume, content string) (err error) {
	dir := b.VolumeDir(v)
	home := note.Home{Covered: b.placesWithin(v.Path)}
	home.Top, err = os.OpenRoot(dir.Top())
	if err != nil {
		return err
	}
	defer home.Top.Close()
	if dir.Layered() {
		home.Lower, err = os.OpenRoot(dir.Lower(0))
		if err != nil {
			return err
		}
		defer home.Lower.Close()
	}
	return home.Write(b.Artifact.Run.Agent.Note, content)
}

// placesWithin returns the mounts and volumes below a directory of the sandbox, as [note.Home] takes them.
func (b *box) placesWithin(dir string) map[string]string {
	places := map[string]string{}
	for _, bind := range b.Artifact.Run.Binds("", b.Host.Source) {
		name, within := strings.CutPrefix(bind.Path, path.Clean(dir)+"/")
		if within && bind.Volume {
			places[name] = ""
		} else if within {
			places[name] = bind.Source
		}
	}
	return places
}
