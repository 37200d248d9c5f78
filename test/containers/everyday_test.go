package containers

import (
	"testing"

	"github.com/agentspec/agentspec/test/testenv"
)

// Compose binds a secret that is a file, and copies one that is a variable. Both go where a sandbox keeps the spec's secrets.
func TestComposeSecrets(t *testing.T) {
	onEach(t, []string{"runc"}, func(t *testing.T, runtime string) {
		p := newProject(t, runtime, testenv.DockerCLI, testenv.DockerCompose)
		p.Write("password", "first\n")
		p.Run("PASSWORD=second docker compose -f secrets.yaml run --rm -T job").OK().Prints("first\nsecond")
	})
}

// The guest writes these paths in an image. In a bind, its writes would be copied back over the workspace's files.
func TestTheSandboxLeavesBindsAlone(t *testing.T) {
	onEach(t, []string{"runc"}, func(t *testing.T, runtime string) {
		p := newProject(t, runtime, testenv.DockerCLI)
		p.Write("own/hosts", "127.0.0.9 mine\n")
		p.Write("own/passwd", "root:x:0:0::/root:/bin/sh\n")
		p.Write("own/gosu", "program\n")
		p.Write("own/certs/ca-certificates.crt", "roots\n")
		p.Write("own/secrets/key", "key\n")
		const contents = "127.0.0.9 mine\nroot:x:0:0::/root:/bin/sh\nprogram\nroots\nkey\n"
		hosts := "/etc/hosts"
		if runtime == "docker" { // The engine has a mount of its own there.
			hosts = "/etc/host.conf"
		}
		p.Run(`set -e; cd own; hosts=` + hosts + `
			docker run --rm -v ./hosts:$hosts -v ./passwd:/etc/passwd -v ./gosu:/usr/local/bin/gosu \
				-v ./certs:/etc/ssl/certs -v ./secrets:/run/secrets "$BUSYBOX" \
				cat $hosts /etc/passwd /usr/local/bin/gosu /etc/ssl/certs/ca-certificates.crt /run/secrets/key
			cat hosts passwd gosu certs/* secrets/*`).OK().Prints(contents + contents).Says("changed nothing")
	})
}

func TestComposeFollowsALogThroughARestart(t *testing.T) {
	onEach(t, nil, func(t *testing.T, runtime string) {
		p := newProject(t, runtime, testenv.DockerCLI, testenv.DockerCompose)
		p.Write("web.yaml", `services: {web: {image: "${BUSYBOX}", command: "sh -c 'echo x >>/tmp/starts; echo start $$(wc -l </tmp/starts); exec sleep 600'"}}`)
		p.Run(`set -e; export COMPOSE_FILE=web.yaml
			docker compose up -d
			docker compose logs -f >/tmp/log &
			await() { until grep -o "$1" /tmp/log; do kill -0 $!; sleep 0.1; done; }
			await 'start 1'
			docker compose restart
			await 'start 2'`).OK().Prints("start 1\nstart 2\n")
	})
}
