package testenv

import (
	"os"
	"path/filepath"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// The programs that scripts/clients.sh installs.
const (
	DockerCLI        = "bin/docker"
	DockerCompose    = "lib/docker/cli-plugins/docker-compose"
	Node             = "bin/node"
	TestcontainersGo = "bin/testcontainers-go"
	GH               = "bin/gh"
	MinIO            = "bin/minio"
	Boto3            = "python"
	SSHD             = "sshd/usr/sbin/sshd"
)

// Client returns the path of one of those on this machine.
func Client(t testing.TB, name string) string {
	t.Helper()
	if _, err := os.Stat(inDirectory(clientsVariable, "skipped")); err == nil && name != SSHD {
		t.Skip(name + " comes from conda-forge, which takes micromamba")
	}
	path := inDirectory(clientsVariable, name)
	if _, err := os.Stat(path); err != nil {
		Missing(t, filepath.Base(name))
	}
	return path
}

// ClientImage returns an image with busybox and some of Docker's clients, in /usr/local.
// Node comes with the program in /usr/local/app that uses testcontainers.
func ClientImage(t testing.TB, clients ...string) v1.Image {
	layer := NewLayer(t)
	layer.from = filepath.Clean(os.Getenv(clientsVariable))
	layer.to = "/usr/local"
	for _, name := range clients {
		layer.Programs(Client(t, name))
		if name == Node {
			layer.Copy(Client(t, "app"))
		}
	}
	return Image(t, v1.Config{Env: []string{"PATH=" + UsualPath}}, Busybox(t), layer.Tar())
}
