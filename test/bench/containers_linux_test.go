package bench

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/agentspec/agentspec/test/testenv"
)

// timePostgres prints the clock before docker run, and when the second server is ready. The entrypoint's first has no port.
const timePostgres = `read begun _ </proc/uptime
$DOCKER run -d --name db --network none -e POSTGRES_USER=app -e POSTGRES_PASSWORD=secret -e POSTGRES_DB=app "$POSTGRES" >/dev/null
$DOCKER logs -f db 2>&1 | {
	seen=
	while test "$seen" != xx; do
		read line || exit 1
		case $line in *"ready to accept connections") seen=x$seen ;; esac
	done
	read ready _ </proc/uptime
	echo $begun $ready
	$DOCKER rm -f -v db >/dev/null
}`

// BenchmarkContainers has the same CLI start the same image, which has been pulled, in a run and with Docker's own daemon.
func BenchmarkContainers(b *testing.B) {
	registry := testenv.NewRegistry(b)
	image := testenv.Postgres(b, testenv.BestPostgresEntrypoint(b))
	postgres := registry.Push(b, "postgres:1", image)

	ours := project(b, "runc", registry.Push(b, "agent:1", testenv.ClientImage(b, testenv.DockerCLI)), 0)
	ours.Spec(fmt.Sprintf(`containers: images: [%[1]q], env: {DOCKER: "docker", POSTGRES: %[1]q}`, postgres))

	theirs := project(b, "docker", "host", 0)
	theirs.Env = append(theirs.Env, "DOCKER="+testenv.Client(b, testenv.DockerCLI), "POSTGRES="+postgres)
	tag, err := name.NewTag(postgres)
	testenv.Check(b, err)
	testenv.Check(b, tarball.WriteToFile(theirs.Root+"/image.tar", tag, image))
	theirs.Sh("docker load -i ../image.tar") // The daemon's own network does not reach the registry.
	defer theirs.Sh("docker rmi $POSTGRES")

	elapsed := func(output string) float64 {
		var begun, ready float64
		_, err := fmt.Fscan(strings.NewReader(output), &begun, &ready)
		testenv.Check(b, err)
		return 1000 * (ready - begun)
	}
	var inRun, inDocker []float64
	for range 1 + 11 {
		inRun = append(inRun, elapsed(ours.Run("docker pull -q $POSTGRES >/dev/null\n"+timePostgres).OK().Stdout))
		inDocker = append(inDocker, elapsed(theirs.Sh(timePostgres)))
	}
	ms, dockerMS := median(inRun[1:]), median(inDocker[1:])
	row("`docker run` to a ready PostgreSQL on runc, against Docker", against(ms, dockerMS, "ms"), ms/dockerMS, "×", "≤", 1)
}
