package runner

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/agentspec/agentspec/internal/fsutil"
	"github.com/agentspec/agentspec/runner/internal/volume"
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

// furnishHome gives git an identity, unless an earlier start of this run did.
func (s *supervisor) furnishHome(context.Context) error {
	if s.home() == "" || s.job.Resume != "" || s.job.build != nil {
		return nil
	}
	dir, err := volume.MakeDir(s.home(), ".config/git")
	if err == nil {
		err = fsutil.Create(filepath.Join(dir, "config"), strings.NewReader("[user]\n\tname = agent\n\temail = agent@sandbox.invalid\n"), 0o644)
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}
