package supervise

import (
	"os"
	"path/filepath"

	"github.com/agentspec/agentspec/internal/artifact"
)

// toolSettings are files of the home, which keep tools from leaving in the workspace what they would not leave on the host.
//
// pnpm makes its store at the top of the project's mount if it cannot link from there into the home. These name its usual
// place, up to pnpm 10 and since. A variable would override the project's own setting, and npm would warn of it.
var toolSettings = map[string]string{
	".config/pnpm/rc":          "store-dir=~/.local/share/pnpm/store\n",
	".config/pnpm/config.yaml": "storeDir: ~/.local/share/pnpm/store\n",
}

// With this file, Google's SDKs ask for a token at a host where the proxy answers with the placeholder.
const (
	googleLoginFile = ".config/gcloud/application_default_credentials.json"
	googleLogin     = `{"type": "authorized_user", "client_id": "agentspec", "client_secret": "none", "refresh_token": "none"}` + "\n"
)

// addToolSettings adds to files those of toolSettings that would hide no file of the image's home.
func (b *box) addToolSettings(files map[string]string) {
	for _, v := range b.Artifact.Run.Volumes {
		if v.Kind != artifact.HomeVolume {
			continue
		}
		for name, content := range toolSettings {
			if _, err := os.Lstat(filepath.Join(b.VolumeDir(v).Lower(0), name)); err != nil {
				files[name] = content
			}
		}
	}
}
