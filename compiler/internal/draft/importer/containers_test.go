package importer

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/test/testenv"
)

const withDockerFeature = `-- .devcontainer.json --
{"image": "debian", "features": {"ghcr.io/devcontainers/features/docker-in-docker:2": {}}}
`

func (s spec) containerImages() (names []string) {
	if s.Containers == nil {
		return nil
	}
	for _, pattern := range s.Containers.Images {
		names = append(names, strings.TrimPrefix(string(pattern), "docker.io/library/"))
	}
	return names
}

func TestEachWayToDockerBecomesContainers(t *testing.T) {
	const tests = "-- test/compose.yaml --\nservices: {db: {image: 'postgres:17'}}\n"
	for name, archive := range map[string]string{
		"a Feature": withDockerFeature,
		"an old Feature": `-- .devcontainer.json --
{"image": "debian", "features": {"docker-from-docker": "latest"}}
`,
		"a mount, and all that goes with it": `-- .devcontainer.json --
{"image": "debian", "mounts": ["type=bind,source=/var/run/docker.sock,target=/var/run/host.sock", "source=dind,target=/var/lib/docker"],
 "containerEnv": {"DOCKER_HOST": "unix:///var/run/host.sock", "DOCKER_TLS_VERIFY": "${localEnv:VERIFY}"}, "forwardPorts": [2375],
 "postCreateCommand": "docker compose pull"}
`,
		"a volume of Compose": "-- compose.yaml --\nservices: {app: {image: debian, volumes: ['/var/run/docker.sock:/s']}}\n",
		"use_api_socket":      "-- compose.yaml --\nservices: {app: {image: debian, use_api_socket: true}}\n",
	} {
		t.Run(name, func(t *testing.T) {
			s := imported(t, archive+tests)
			equal(t, s.grants(), []string{"pull and run docker.io/library/postgres:17", "have 16 containers at once, each a sandbox of its own"})
			s.says(t, "// test/compose.yaml", "takes the place of Docker, with 1 image", "installs no client", "!root on its host")
		})
	}
}

func TestContainersNeedBothARequestAndAnImage(t *testing.T) {
	s := imported(t, withDockerFeature)
	equal(t, s.Containers, nil)
	s.says(t, "no image for it was found", `containers: images: ["postgres:17"]`)

	s = imported(t, `-- compose.yaml --
services:
  app: {image: debian, volumes: [".:/src", "/var/lib/docker:/d"]}
  proxy: {image: traefik, volumes: ["/var/run/docker.sock:/s"]}
-- test/compose.yaml --
services: {db: {image: "postgres:17"}}
`)
	equal(t, s.Containers, nil)
}

func TestImagesOfComposeFiles(t *testing.T) {
	s := imported(t, withDockerFeature+`-- docker-compose.test.yml --
x-base: &base {image: redis}
services:
  cache: {<<: *base}
  db: {image: "postgres:${PG:-17}"}
  queue: {image: "ghcr.io/acme/queue:${QUEUE}"}
  built: {image: "acme/app", build: .}
  unset: {image: "mysql:${UNSET}"}
  wild: {image: "docker.io/**"}
-- .env.example --
QUEUE=2
-- own/compose.yaml --
services: {db: {image: "mongo:${TAG}"}}
-- own/.env --
TAG=private-value
-- broken/compose.yaml --
[
-- .gitignore --
.env
`)
	equal(t, s.containerImages(), []string{"postgres:17", "redis:latest", "ghcr.io/acme/queue:2"})
	s.says(t, "image mysql:${UNSET} in docker-compose.test.yml", "image docker.io/** in", "image mongo:${TAG} in own/compose.yaml", "!private-value")
}

func TestImagesOfTestcontainers(t *testing.T) {
	for source, want := range map[string]string{
		`postgres.Run(ctx, "postgres:17-alpine", postgres.WithDatabase("app"))`:     "postgres:17-alpine",
		"testcontainers.Run(\n\tt.Context(),\n\t\"nginx:1\")":                       "nginx:1",
		`testcontainers.ContainerRequest{Image: "redis:7", Name: "a:b"}`:            "redis:7",
		`const dbImage = "mysql:9"`:                                                 "mysql:9",
		`new PostgreSQLContainer<>("postgres:16")`:                                  "postgres:16",
		`new KafkaContainer(DockerImageName.parse("apache/kafka:4.0.0"))`:           "apache/kafka:4.0.0",
		`await new GenericContainer('alpine').start()`:                              "alpine",
		"new GenericContainer(`redis:${version}`)":                                  "redis:${version}",
		`with DockerContainer(image="nginx") as c:`:                                 "nginx",
		`Testcontainers::DockerContainer.new("redis:6")`:                            "redis:6",
		`new ContainerBuilder().WithImage("mongo:8")`:                               "mongo:8",
		`new PostgreSqlBuilder("postgres:15")`:                                      "postgres:15",
		`GenericImage::new("redis", "7.2")`:                                         "redis:7.2",
		`t.Run("a:b", f); getContainer("db"); image = "logo.png"`:                   "",
		`new UriBuilder("http://a.test"); exec.Run(ctx, "ls"); new Container(name)`: "",
	} {
		equal(t, strings.Join(testcontainersImages(source), " "), want)
	}
}

func TestTheSearchForImagesKeepsToTheRepositorysOwnFiles(t *testing.T) {
	call := func(image string) string { return fmt.Sprintf("// testcontainers\nnew GenericContainer(%q)\n", image) }
	dir := repository(t, withDockerFeature+"-- .gitignore --\nignored.js\n"+
		"-- src/db.ts --\n"+call("found:1")+
		"-- ignored.js --\n"+call("ignored:1")+
		"-- vendor/a/a.js --\n"+call("vendored:1")+
		"-- large.js --\n"+call("large:1")+strings.Repeat("\n", maxFileSize)+
		"-- other.js --\nnew GenericContainer('unrelated:1')\n")
	testenv.WriteFile(t, filepath.Join(dir, "../outside.js"), call("outside:1"))
	testenv.Check(t, os.Symlink("../outside.js", filepath.Join(dir, "out.js")))
	testenv.Check(t, os.Symlink("ignored.js", filepath.Join(dir, "in.js")))
	options := Options{Files: []string{filepath.Join(dir, ".devcontainer.json")}}
	s, err := tryImport(t, options)
	testenv.Check(t, err)
	equal(t, s.containerImages(), []string{"found:1"})

	testenv.Check(t, os.RemoveAll(filepath.Join(dir, ".git")))
	s, err = tryImport(t, options)
	testenv.Check(t, err)
	equal(t, s.containerImages(), []string{"found:1"})
}

func TestTheSearchForImagesIsBounded(t *testing.T) {
	var calls strings.Builder
	for i := range 130 {
		fmt.Fprintf(&calls, "new GenericContainer('app:%d') // testcontainers\n", i)
	}
	dir := repository(t, withDockerFeature+"-- a.test.js --\n"+calls.String())
	filler := filepath.Join(dir, "filler")
	testenv.WriteFile(t, filler, strings.Repeat(" ", maxFileSize))
	for i := range maxSearchedBytes/maxFileSize + 1 {
		testenv.Check(t, os.Link(filler, filepath.Join(dir, fmt.Sprintf("%d.js", i))))
	}
	s, err := tryImport(t, Options{Files: []string{filepath.Join(dir, ".devcontainer.json")}})
	testenv.Check(t, err)
	equal(t, len(s.containerImages()), 128)
	s.says(t, "2 further images", "the rest of the search for images: it stops after")
}
