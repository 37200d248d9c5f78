package toolchains_test

import (
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/agentspec/agentspec/test/testenv"
)

func TestAnImageKeepsItsOwnSettingsForPnpm(t *testing.T) {
	home := testenv.Tar(t, testenv.File("home/agent/.config/pnpm/rc", "store-dir=/store\n"))
	image := testenv.NewRegistry(t).Push(t, "app:1", testenv.Image(t, v1.Config{}, testenv.Busybox(t), home))
	for _, way := range []string{"copy", "overlay"} {
		p := testenv.NewProject(t, testenv.Named("runc"), image)
		p.Env = append(p.Env, "AGENTSPEC_WORKSPACES="+way)
		p.Run("cat ~/.config/pnpm/rc").OK().Prints("store-dir=/store\n")
	}
}
