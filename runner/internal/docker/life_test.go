package docker

import (
	"fmt"
	"testing"
	"time"

	containerapi "github.com/moby/moby/api/types/container"
	networkapi "github.com/moby/moby/api/types/network"
)

func TestTheLifeOfAContainer(t *testing.T) {
	a := newAPI(t, 1)
	id := a.create("web", `"Cmd":["describe","sleep","exit 3"],"Env":["A=1"],"User":"www","WorkingDir":"/srv","StopSignal":"quit"`)
	same(t, a.inUse(), [2]int{})
	a.refused(409, "POST /containers/create?name=/web", spec(""), `The container name "/web" is already in use by container "`+id)
	a.refused(400, "POST /containers/create?name=a%0Ab", spec(""), "Invalid container name")
	a.refused(400, "POST /containers/create", spec(`"HostConfig":{"Privileged":true}`), "Privileged is refused")
	a.want(304, "POST /containers/web/stop", "")
	a.refused(409, "POST /containers/web/kill", "", "is not running")

	a.want(204, "POST /containers/"+id[:6]+"/start", "")
	a.want(304, "POST /containers//web/start", "")
	same(t, a.inspect("web").State.Status, containerapi.StateRunning)
	a.refused(409, "DELETE /containers/web", "", "container is running")
	a.want(204, "POST /containers/web/stop", "")
	same(t, a.inspect("web").State.ExitCode, 3)
	const output = "[FROM=image A=1] /srv www <nil>\nSIGQUIT\n"
	same(t, a.logs("web", ""), [2]string{output, ""})
	same(t, a.copied.String(), output+"closed\n")

	a.want(204, "POST /containers/web/rename?name=old", "")
	a.refused(404, "GET /containers/web/json", "", "No such container: web")
	a.want(204, "POST /containers/old/restart", "")
	a.refused(400, "POST /containers/old/kill?signal=NOPE", "", "invalid signal")
	a.want(204, "POST /containers/old/kill", "")
	same(t, a.wait("old"), 137)
	a.want(204, "DELETE /containers/old", "")
	same(t, a.inUse(), [2]int{})
	same(t, a.changes, []string{
		"web created 0", "web running 0", "web exited 3", "old exited 3", "old running 0", "old exited 137", "old removed 0",
	})
}

func TestAStopEndsInAKillAlsoIfItsClientLeaves(t *testing.T) {
	a := newAPI(t, 1)
	a.start("deaf", `"Cmd":["hang"]`)
	a.send(a.connect(), "POST /containers/deaf/stop?t=1 HTTP/1.1\r\nHost: docker\r\n\r\n")
	same(t, a.wait("deaf"), 137)
}

func TestAutoRemove(t *testing.T) {
	a := newAPI(t, 1)
	const autoRemove = `"HostConfig":{"AutoRemove":true},`
	a.create("job", autoRemove+`"Cmd":["sleep","exit 7"]`)
	exited := a.begin("POST /containers/job/wait?condition=next-exit", "")
	removed := a.begin("POST /containers/job/wait?condition=removed", "")
	a.want(204, "POST /containers/job/start", "")
	a.want(204, "POST /containers/job/restart?t=0&signal=KILL", "")
	same(t, a.text(exited.Body), "{\"StatusCode\":137}\n")
	same(t, a.inspect("job").State.Running, true)
	a.want(204, "POST /containers/job/stop", "")
	same(t, a.text(removed.Body), "{\"StatusCode\":7}\n")
	a.want(404, "GET /containers/job/json", "")

	a.create("typo", autoRemove+`"Cmd":["absent"]`)
	_, output := a.hijack("POST /containers/typo/attach?stream=1&stdout=1", "")
	a.refused(400, "POST /containers/typo/start", "", "executable file not found")
	same(t, a.text(output), "")
	a.want(404, "GET /containers/typo/json", "")
}

func TestTheRunsCopyOfTheOutputSaysWhyACommandDidNotBegin(t *testing.T) {
	a := newAPI(t, 1)
	a.create("typo", `"Cmd":["absent"]`)
	a.want(400, "POST /containers/typo/start", "")
	same(t, a.copied.String(), "agentspec: exec: \"absent\": executable file not found: it is not on the PATH\nclosed\n")
	same(t, a.logs("typo", ""), [2]string{})
}

func TestAStartsFailureSaysEachThingOnce(t *testing.T) {
	for cause, want := range map[StartError]string{
		{127, "/app: its loader is missing"}: `exec: "/app": executable file not found: its loader is missing`,
		{126, "/app: permission denied"}:     `exec: "/app": permission denied`,
		{126, "/app: it is too old"}:         `exec: "/app": permission denied: it is too old`,
	} {
		same(t, startFailure(Command{Args: []string{"/app"}}, &cause).Error(), want)
	}
}

// Compose inspects a container when it exits, and follows its log further only if it runs or is restarting.
func TestAContainerIsRestartingUntilItRunsAgain(t *testing.T) {
	a := newAPI(t, 1)
	a.create("web", `"Cmd":["hang"]`)
	same(t, a.inspect("web").State.Restarting, false)
	a.stall = make(chan struct{})
	a.send(a.connect(), "POST /containers/web/restart HTTP/1.1\r\nHost: docker\r\n\r\n")
	<-a.stall
	same(t, a.inspect("web").State.Restarting, true)
}

func TestTheLogSinceAContainersStartHasItsFirstLine(t *testing.T) {
	a := newAPI(t, 1)
	a.outputFirst = true
	a.start("web", `"Cmd":["hang"]`)
	started, err := time.Parse(time.RFC3339Nano, a.inspect("web").State.StartedAt)
	check(t, err)
	same(t, a.logs("web", fmt.Sprintf("&since=%d.%09d", started.Unix(), started.Nanosecond())), [2]string{"first\n", ""})
}

func TestPublishedPorts(t *testing.T) {
	a := newAPI(t, 2)
	const ports = `"HostConfig":{"PortBindings":{"81/tcp":[{}],"82/tcp":[{"HostPort":"8082"}]}}`
	a.start("web", ports)
	same(t, a.inspect("web").NetworkSettings.Ports, networkapi.PortMap{
		networkapi.MustParsePort("80"): nil,
		networkapi.MustParsePort("81"): {{HostIP: localhost(), HostPort: "40000"}},
		networkapi.MustParsePort("82"): {{HostIP: localhost(), HostPort: "8082"}},
	})
	conn, err := a.ports[8082]()
	check(t, err)
	same(t, a.text(conn), "web:82")

	a.create("rival", ports)
	a.refused(500, "POST /containers/rival/start", "", "localhost:8082: port is already allocated to container web; choose another port, or get a free one with  -p 82")
	same(t, a.inUse(), [2]int{1, 2})
	a.want(204, "POST /containers/web/stop", "")
	same(t, len(a.inspect("web").NetworkSettings.Ports), 0)
	a.want(204, "POST /containers/rival/start", "")
}

func TestHealth(t *testing.T) {
	a := newAPI(t, 3)
	const often = `"Interval":1000000,"StartInterval":1000000,"Retries":2`
	a.start("db", `"Healthcheck":{"Test":["CMD","read /ready"],`+often+`}`)
	a.start("slow", `"Healthcheck":{"Test":["CMD","flood 9999","exit 1"],"StartPeriod":3600000000000,`+often+`}`)
	a.start("stuck", `"Healthcheck":{"Test":["CMD","hang"],"Timeout":1000000,`+often+`}`)
	becomes := func(name string, status containerapi.HealthStatus) *containerapi.HealthcheckResult {
		eventually(t, fmt.Sprint(name, " is ", status), func() bool { return a.inspect(name).State.Health.Status == status })
		log := a.inspect(name).State.Health.Log
		return log[len(log)-1]
	}
	same(t, becomes("db", containerapi.Unhealthy).ExitCode, 1)
	a.sandbox("db").write("/ready", "yes")
	same(t, becomes("db", containerapi.Healthy).Output, "yes")
	same(t, names(a, filtered("?", `{"health":["healthy"]}`)), []string{"db"})
	same(t, becomes("stuck", containerapi.Unhealthy).Output, "Health check exceeded timeout (1ms)")

	eventually(t, "a probe is forgotten", func() bool { return a.inspect("stuck").State.Health.FailingStreak > maxProbes })
	same(t, len(a.inspect("stuck").State.Health.Log), maxProbes)
	same(t, len(becomes("slow", containerapi.Starting).Output), maxProbeOutput)
}

// names returns those of a list of containers.
func names(a *api, query string) (list []string) {
	a.t.Helper()
	for _, c := range get[[]containerapi.Summary](a, "/containers/json"+query) {
		list = append(list, c.Names[0][1:])
	}
	return list
}

func TestFiltersOfTheList(t *testing.T) {
	a := newAPI(t, 3)
	a.want(200, "POST /images/create?fromImage=other", "")
	a.want(201, "POST /networks/create", `{"Name":"back"}`)
	id := a.start("web", `"Labels":{"project":"shop","tier":"front"},"HostConfig":{"PublishAllPorts":true}`)
	a.start("job", `"Labels":{"project":"shop"},"Cmd":["exit 2"],"HostConfig":{"NetworkMode":"back","Binds":["data:/data"]}`)
	a.wait("job")
	a.want(201, "POST /containers/create?name=new", `{"Image":"other"}`)

	same(t, names(a, ""), []string{"web"})
	same(t, names(a, "?limit=2"), []string{"new", "job"})
	same(t, names(a, filtered("?", `{"status":["exited"]}`)), []string{"job"})
	for filters, want := range map[string][]string{
		`{"label":{"project=shop":true}}`:    {"job", "web"},
		`{"label":["project=shop","tier"]}`:  {"web"},
		`{"label":["project=other"]}`:        nil,
		`{"name":["^/web$","^ne"]}`:          {"new", "web"},
		`{"id":["` + id[:8] + `"]}`:          {"web"},
		`{"exited":["0","2"]}`:               {"job"},
		`{"ancestor":["other"]}`:             {"new"},
		`{"network":["back"]}`:               {"job"},
		`{"volume":["data"]}`:                {"job"},
		`{"publish":["40000"]}`:              {"web"},
		`{"since":["web"],"before":["new"]}`: {"job"},
		`{"since":["new"],"before":["web"]}`: nil,
	} {
		same(t, names(a, filtered("?all=1&", filters)), want)
	}
	a.refused(400, filtered("GET /containers/json?", `{"color":["red"]}`), "", "invalid filter 'color'")
	a.refused(400, filtered("GET /containers/json?", `[`), "", "invalid filter")

	a.want(200, filtered("POST /containers/prune?", `{"label":["project"]}`), "")
	same(t, names(a, "?all=1"), []string{"new", "web"})
}
