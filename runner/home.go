package runner

import (
	"github.com/agentspec/agentspec/targets/artifact"
)

// home returns the directory of the host that gets what is written in the sandbox's home. On a
// resumed run it is hostile. It is empty if the spec has put the home in the workspace or a mount.
func (s *supervisor) home() string {
	for _, v := range s.job.Artifact.Run.Volumes {
		if v.Kind == artifact.HomeVolume {
			return s.dirOf(v).Top()
		}
	}
	return ""
}
