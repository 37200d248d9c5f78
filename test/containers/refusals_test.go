package containers

import (
	"strings"
	"testing"

	"github.com/agentspec/agentspec/test/testenv"
)

// A client may swallow an error's text, or retry, so this checks what the user of the real one gets to read.
func TestRefusalsReachTheUser(t *testing.T) {
	refusals := []struct{ command, says string }{
		{`docker run --rm "${BUSYBOX%:1}:2" true`, "containers: images: ["},
		{`docker run --rm --privileged "$BUSYBOX" true`, "Privileged"},
		{`docker run --rm --cap-add NET_ADMIN "$BUSYBOX" true`, "CapAdd"},
		{`docker run --rm --network host "$BUSYBOX" true`, "publish its ports"},
		{`docker run --rm -v /tmp:/data "$BUSYBOX" true`, "outside the workspace"},
		{`docker run --rm -v /var/run/docker.sock:/var/run/docker.sock "$BUSYBOX" true`, "cannot have the Docker socket"},
		{`docker build .`, "images cannot be built"},
		{`docker compose -f built.yaml up`, "images cannot be built"},
		{`docker compose -f denied.yaml up`, "containers: images: ["},
	}
	onEach(t, nil, func(t *testing.T, runtime string) {
		p := newProject(t, runtime, testenv.DockerCLI, testenv.DockerCompose)
		p.Write("Dockerfile", "FROM scratch\n")
		p.Write("built.yaml", "services: {app: {build: .}}\n")
		p.Write("denied.yaml", "services: {app: {image: "+p.registry.Host+"/other:1}}\n")
		const separator = "IT-FAILED\n"
		var script strings.Builder
		for _, r := range refusals {
			script.WriteString(r.command + " 2>&1 || echo " + separator)
		}
		result := p.Run(script.String()).OK()
		outputs := strings.Split(result.Stdout, separator)
		if len(outputs) != len(refusals)+1 {
			t.Fatalf("not every command failed:\n%s", result.Stdout)
		}
		for i, r := range refusals {
			if !strings.Contains(outputs[i], r.says) {
				t.Errorf("%s does not say %q:\n%s", r.command, r.says, outputs[i])
			}
		}
	})
}
