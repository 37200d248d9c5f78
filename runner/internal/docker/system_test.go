package docker

import (
	"fmt"
	"testing"

	imageapi "github.com/moby/moby/api/types/image"
	"github.com/moby/moby/api/types/system"
)

func TestClientsOfEachVersionConnect(t *testing.T) {
	a := newAPI(t, 2)
	a.start("up", "")
	a.create("down", "")
	for _, prefix := range []string{"", "/v1.32", "/v1.41", "/v1.52"} {
		same(t, a.begin("HEAD "+prefix+"/_ping", "").Header.Get("Api-Version"), fmt.Sprint("1.", apiMinor))
		same(t, a.want(200, "GET "+prefix+"/_ping", ""), "OK")
		same(t, get[system.VersionResponse](a, prefix+"/version").APIVersion, apiVersion)
		info := get[system.Info](a, prefix+"/info")
		same(t, []int{info.Images, info.Containers, info.ContainersRunning, info.ContainersStopped}, []int{1, 2, 1, 1})
	}
}

func TestWhatIsNotServedNamesAnAlternative(t *testing.T) {
	a := newAPI(t, 1)
	for line, words := range map[string]string{
		"POST /v1.41/build":             "containers.images",
		"POST /grpc":                    "cannot be built",
		"POST /images/create?fromSrc=-": "cannot be built",
		"POST /images/app/push":         "can only be pulled",
		"GET /images/app/history":       "can only be pulled",
		"POST /auth":                    "containers.login",
		"POST /containers/any/pause":    "docker stop",
		"GET /containers/any/stats":     "docker exec",
		"GET /containers/any/export":    "docker cp",
		"POST /swarm/init":              "docker compose",
		"PATCH /":                       "what tests need",
	} {
		a.refused(501, line, "", words)
	}
	a.want(200, "POST /build/prune", "")
	a.want(404, "GET /plugins/any/json", "")
	// A client reads the reply only after it has sent all of a build's context.
	a.refused(501, "POST /build", string(make([]byte, 16<<20)), "cannot be built")
}

func TestImages(t *testing.T) {
	a := newAPI(t, 1)
	const name = "registry.test:5000/team/db"
	a.refused(404, "GET /images/"+name+":7/json", "", "No such image")
	a.refused(404, "POST /containers/create", `{"Image":"`+name+`:7"}`, "No such image")
	a.refused(403, "POST /images/create?fromImage=denied", "", "docker.io/library/denied:latest is denied")
	a.refused(404, "POST /images/create?fromImage=missing", "", "not exist")
	a.refused(400, "POST /images/create?fromImage=UPPER", "", "invalid reference format")
	a.refused(400, "POST /images/create?fromImage=app&platform=linux/s390x", "", "cannot run here")
	a.want(200, "POST /images/create?fromImage="+name+"&tag=7&platform=linux/x86_64", "")

	image := get[imageapi.InspectResponse](a, "/images/"+name+":7/json")
	same(t, image.RepoTags, []string{name + ":7"})
	same(t, image.Config.Cmd, []string{"sleep"})
	for _, key := range []string{image.ID, image.ID[7:19], image.RepoDigests[0]} {
		same(t, get[imageapi.InspectResponse](a, "/images/"+key+"/json").ID, image.ID)
	}
	same(t, len(get[[]imageapi.Summary](a, "/images/json")), 2)
	list := get[[]imageapi.Summary](a, filtered("/images/json?", `{"reference":["ap*"]}`))
	same(t, len(list), 1)
	same(t, list[0].RepoTags, []string{"app:latest"})

	a.create("user", "")
	a.refused(409, "DELETE /images/app", "", "a container is using it")
	a.want(200, "POST /images/prune", "")
	a.want(200, "DELETE /images/"+name+":7", "")
	a.want(404, "GET /images/"+image.ID+"/json", "")
}
