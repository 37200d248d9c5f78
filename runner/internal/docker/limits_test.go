package docker

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"testing"
)

func TestTheLongestExitedContainerGivesUpItsSandbox(t *testing.T) {
	a := newAPI(t, 2)
	a.start("first", "")
	a.start("second", "")
	a.create("third", "")
	a.refused(429, "POST /containers/third/start", "", "containers.max")
	a.refused(429, "PUT /containers/third/archive?path=/", "", "containers.max")

	a.want(204, "POST /containers/second/stop", "")
	a.want(204, "POST /containers/first/stop", "")
	a.want(204, "POST /containers/third/start", "")
	a.refused(409, "POST /containers/second/start", "", "gave up its sandbox")
	a.refused(409, "GET /containers/second/archive?path=/tmp", "", "gave up its sandbox")
	same(t, a.logs("second", "")[0], "SIGTERM\n")
	a.want(204, "POST /containers/first/start", "")

	a.sandbox("first").end()
	same(t, a.wait("first"), 137)
	a.refused(409, "POST /containers/first/start", "", "its sandbox has ended")
	same(t, a.inUse(), [2]int{1, 0})
}

func TestLimitsOnCounts(t *testing.T) {
	a := newAPI(t, 2)
	bindings := func(count int) string {
		var list []string
		for port := range count {
			list = append(list, fmt.Sprintf(`"%d/tcp":[{}]`, port+1))
		}
		return `"HostConfig":{"PortBindings":{` + strings.Join(list, ",") + `}}`
	}
	a.start("app", bindings(maxPorts-1))
	a.create("greedy", bindings(2))
	a.refused(429, "POST /containers/greedy/start", "", "ports together")

	forgotten := a.newExec(`"Cmd":["echo"]`)
	var running string
	for range maxExecs {
		running = a.newExec(`"Cmd":["hang"]`)
		a.want(200, "POST "+running+"/start", `{"Detach":true}`)
	}
	for range maxKeptExecs {
		a.newExec(`"Cmd":["echo"]`)
	}
	a.refused(429, "POST "+a.newExec(`"Cmd":["hang"]`)+"/start", "{}", "execs at once")
	a.want(404, "GET "+forgotten+"/json", "")
	a.want(200, "GET "+running+"/json", "")

	for i := range maxContainers - 2 {
		a.create(fmt.Sprint("c", i), "")
	}
	a.refused(429, "POST /containers/create", spec(""), "docker rm")
	for i := range maxNetworks - len(predefinedNetworks()) {
		a.want(201, "POST /networks/create", fmt.Sprintf(`{"Name":"n%d"}`, i))
	}
	a.refused(429, "POST /networks/create", `{"Name":"more"}`, "docker network rm")
	aliases := ""
	for i := range maxAliases {
		aliases += fmt.Sprintf(`"a%d",`, i)
	}
	a.refused(400, "POST /networks/n0/connect", `{"Container":"app","EndpointConfig":{"Aliases":[`+aliases+`"more"]}}`, "aliases")
}

func TestLimitsOnSizes(t *testing.T) {
	a := newAPI(t, 1)
	a.refused(413, "POST /containers/create", spec(strings.Repeat(" ", maxBody)), "larger than")
	labels := `"Labels":{"a":"` + strings.Repeat("x", maxLabels) + `"}`
	a.refused(400, "POST /networks/create", `{"Name":"n",`+labels+`}`, "labels")
	a.refused(400, "POST /volumes/create", `{`+labels+`}`, "labels")
	a.refused(400, "POST /containers/create", spec(`"HostConfig":{"Mounts":[{"Type":"volume","Source":"vv","Target":"/v","VolumeOptions":{`+labels+`}}]}`), "labels")
	a.want(431, "GET /info?"+strings.Repeat("x", 2*maxHeader), "")

	large := `"Tty":false` + strings.Repeat(" ", maxBody-100)
	for i := range maxRetained / maxBody {
		a.create(fmt.Sprint("c", i), large)
	}
	a.refused(429, "POST /containers/create", spec(large), "at their limit")
	a.want(204, "DELETE /containers/c0", "")
	a.create("app", large)

	conn := a.connect()
	a.send(conn, fmt.Sprintf("PUT /containers/app/archive?path=/ HTTP/1.1\r\nHost: docker\r\nContent-Length: %d\r\n\r\n", int64(maxArchive+1)))
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	check(t, err)
	same(t, response.StatusCode, 413)
}

func TestAnArchiveIsCappedInEachForm(t *testing.T) {
	const limit = 1000
	for size, want := range map[int]error{limit: nil, limit + 1: errArchiveSize} {
		plain := strings.Repeat("x", size)
		for _, body := range []string{plain, gzipped(t, plain)} {
			archive, err := decompress(strings.NewReader(body), limit)
			check(t, err)
			_, err = io.ReadAll(archive)
			same(t, err, want)
		}
		_, err := io.WriteString(capWriter(io.Discard, limit), plain)
		same(t, err, want)
	}
}

func TestTheJournalForgets(t *testing.T) {
	j := newJournal()
	large := event{labels: map[string]string{"a": strings.Repeat("x", maxEvents/4)}}
	for range 10 {
		j.add(large)
	}
	first, next := j.span()
	same(t, []int{first, next}, []int{7, 10})
	if _, _, err := j.get(first - 1); err == nil {
		t.Error("a follower that missed an event is not told")
	}
}

func TestTheLimitOnConnections(t *testing.T) {
	a := newAPI(t, 1)
	a.client.CloseIdleConnections()
	eventually(t, "no connection is open", func() bool { return len(a.server.connections) == 0 })
	var last *http.Response
	for range maxConnections {
		last = a.begin("GET /events", "")
	}
	a.refused(429, "GET /_ping", "", "which is the limit")
	last.Body.Close()
	eventually(t, "a connection is free", func() bool { return len(a.server.connections) < maxConnections })
	a.want(200, "GET /_ping", "")
}

func TestClientsThatStallHoldUpNeitherARemovalNorTheEnd(t *testing.T) {
	a := newAPI(t, 2)
	for _, name := range []string{"kept", "app"} {
		a.create(name, `"OpenStdin":true,"Cmd":["flood 33000000","hang"]`)
		conn, _ := a.hijack("POST /containers/"+name+"/attach?stream=1&stdin=1&stdout=1", "")
		a.want(204, "POST /containers/"+name+"/start", "")
		a.send(conn, "never read")
		a.begin("POST /containers/"+name+"/wait?condition=removed", "")
		fmt.Fprintf(a.connect(), "PUT /containers/%s/archive?path=/ HTTP/1.1\r\nHost: docker\r\nContent-Length: 999\r\n\r\n", name)
	}
	a.hijack("POST "+a.newExec(`"Cmd":["flood 33000000"]`)+"/start", "{}")
	eventually(t, "both archives are in transit", func() bool { return len(a.server.engine.transfers) == 2 })
	a.want(204, "DELETE /containers/app?force=1", "")
	a.server.Close()
	same(t, a.changes[len(a.changes)-2:], []string{"kept exited 137", "kept removed 0"})
}

func TestARemovalCancelsAStart(t *testing.T) {
	a := newAPI(t, 1)
	a.stall = make(chan struct{})
	a.create("slow", `"HostConfig":{"PublishAllPorts":true}`)
	var starting sync.WaitGroup
	starting.Go(func() { a.refused(500, "POST /containers/slow/start", "", "cannot start the container's sandbox") })
	<-a.stall
	a.want(204, "DELETE /containers/slow?force=1", "")
	starting.Wait()
}

// The clean-up of newAPI checks that the limit held, and that nothing is left.
func TestConcurrentLives(t *testing.T) {
	a := newAPI(t, 3)
	steps := [][2]string{
		{"POST /containers/create?name=%s", spec(`"HostConfig":{"PublishAllPorts":true,"Binds":["shared:/data"]}`)},
		{"POST /containers/create?name=%s", spec(`"Cmd":["echo done"],"HostConfig":{"AutoRemove":true}`)},
		{"POST /containers/create?name=%s", spec(`"OpenStdin":true,"Healthcheck":{"Test":["CMD","echo"],"Interval":1000000}`)},
		{"POST /containers/%s/start"}, {"POST /containers/%s/start"}, {"POST /containers/%s/restart?t=0"},
		{"POST /containers/%s/stop?t=0"}, {"POST /containers/%s/kill"}, {"DELETE /containers/%s"}, {"DELETE /containers/%s?force=1"},
		{"GET /containers/%s/json"}, {"GET /containers/json?all=%s"}, {"GET /containers/%s/logs?stdout=1"},
		{"PUT /containers/%s/archive?path=/tmp", tarOf(t, "file", "content")}, {"GET /containers/%s/archive?path=/tmp"},
		{"POST /containers/%s/exec", `{"Cmd":["echo"]}`}, {"POST /containers/%s/rename?name=c0"},
	}
	var clients sync.WaitGroup
	for seed := range uint64(8) {
		clients.Go(func() {
			random := rand.New(rand.NewPCG(seed, 0))
			for range 300 {
				step := steps[random.IntN(len(steps))]
				line := fmt.Sprintf(step[0], fmt.Sprint("c", random.IntN(5)))
				response, err := a.client.Do(a.request(line, strings.NewReader(step[1])))
				if err == nil {
					_, err = io.Copy(io.Discard, response.Body)
					err = errors.Join(err, response.Body.Close())
				}
				if err != nil {
					t.Errorf("%s: %v", line, err)
					return
				}
			}
		})
	}
	clients.Wait()
	a.server.Close()
	count := func(state string) int { return strings.Count(strings.Join(a.changes, "\n"), state) }
	if count("running") < 20 || count("removed") < 20 {
		t.Errorf("only %d containers started, and %d were removed", count("running"), count("removed"))
	}
}
