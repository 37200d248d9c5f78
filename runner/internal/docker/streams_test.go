package docker

import (
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"strings"
	"testing"
	"time"

	containerapi "github.com/moby/moby/api/types/container"
)

func TestLogs(t *testing.T) {
	a := newAPI(t, 2)
	a.start("app", `"Cmd":["echo one","warn two","echo three","sleep"]`)
	follower := a.begin("GET /containers/app/logs?stdout=1&follow=1", "")
	a.want(204, "POST /containers/app/stop", "")
	same(t, a.outputs(follower.Body), [2]string{"one\nthree\nSIGTERM\n", ""})

	same(t, a.logs("app", "&follow=1&tail=-1&since=0"), [2]string{"one\nthree\nSIGTERM\n", "two\n"})
	same(t, a.logs("app", "&tail=2"), [2]string{"three\nSIGTERM\n", ""})
	same(t, a.logs("app", fmt.Sprintf("&since=%d.5", time.Now().Unix()+1)), [2]string{})
	same(t, a.logs("app", "&until=1"), [2]string{})
	if stamped := a.logs("app", "&timestamps=1")[1]; !regexp.MustCompile(`^\S+\.\d{9}Z two\n$`).MatchString(stamped) {
		t.Errorf("got %q", stamped)
	}
	a.refused(400, "GET /containers/app/logs", "", "at least one stream")
	same(t, a.begin("GET /v1.41/containers/app/logs?stdout=1", "").Header.Get("Content-Type"), "application/vnd.docker.raw-stream")
	same(t, follower.Header.Get("Content-Type"), "application/vnd.docker.multiplexed-stream")
}

func TestAttachCarriesInputAndOutputOfEachRun(t *testing.T) {
	a := newAPI(t, 1)
	a.create("filter", `"Cmd":["cat","warn done"],"OpenStdin":true,"StdinOnce":true`)
	for _, input := range []string{"short", strings.Repeat("long", 1<<18)} {
		conn, output := a.hijack("POST /containers/filter/attach?stream=1&stdin=1&stdout=1&stderr=1", `{"stream":true}`)
		a.want(204, "POST /containers/filter/start", "")
		go a.send(conn, input)
		if got := a.outputs(output); got != [2]string{input, "done\n"} {
			t.Errorf("got %.100q", got)
		}
		same(t, a.inspect("filter").State.Running, false)
	}
}

func TestAnAttachedClientGetsMoreThanTheLogKeeps(t *testing.T) {
	a := newAPI(t, 1)
	a.create("dump", fmt.Sprintf(`"Cmd":["flood %d"]`, 2*maxLog))
	conn, output := a.hijack("POST /containers/dump/attach?stream=1&stdout=1", "")
	a.send(conn, "") // The CLI closes its side at once if it has no input.
	a.want(204, "POST /containers/dump/start", "")
	same(t, len(a.outputs(output)[0]), 2*maxLog)
	if kept := len(a.logs("dump", "")[0]); kept > maxLog || kept < maxLog/2 {
		t.Errorf("the log keeps %d bytes", kept)
	}
}

func TestATerminalIsRaw(t *testing.T) {
	a := newAPI(t, 1)
	a.create("shell", `"Cmd":["describe","resized"],"Tty":true,"HostConfig":{"ConsoleSize":[30,100]}`)
	_, output := a.hijack("POST /containers/shell/attach?stream=1&stdout=1", "")
	a.want(204, "POST /containers/shell/start", "")
	a.want(400, "POST /containers/shell/resize?h=-1&w=5", "")
	a.want(200, "POST /containers/shell/resize?h=50&w=120", "")
	const want = "[FROM=image]   &{100 30}\n{120 50}\n"
	same(t, a.text(output), want)
	same(t, a.want(200, "GET /containers/shell/logs?stdout=1", ""), want)
}

// newExec returns the path of an exec in the container "app".
func (a *api) newExec(fields string) string {
	a.t.Helper()
	reply := a.want(201, "POST /containers/app/exec", `{"AttachStdout":true,"AttachStderr":true,`+fields+`}`)
	return "/exec/" + decode[containerapi.ExecCreateResponse](a, reply).ID
}

func TestExec(t *testing.T) {
	a := newAPI(t, 1)
	a.start("app", `"User":"www","WorkingDir":"/srv"`)
	status := func(exec string) *int { return get[containerapi.ExecInspectResponse](a, exec+"/json").ExitCode }

	exec := a.newExec(`"Cmd":["describe","cat","warn oops","exit 3"],"AttachStdin":true,"Env":["FROM=exec"],"User":"root"`)
	same(t, status(exec), nil)
	conn, output := a.hijack("POST "+exec+"/start", "{}\n")
	a.send(conn, "fed")
	same(t, a.outputs(output), [2]string{"[FROM=exec] /srv root <nil>\nfed", "oops\n"})
	same(t, status(exec), new(3))
	a.refused(409, "POST "+exec+"/start", "{}", "has already run")

	// The client for Node asks for no upgrade.
	exec = a.newExec(`"Cmd":["absent"]`)
	reply := a.outputs(a.begin("POST "+exec+"/start", `{"stdin":true,"Detach":false}`).Body)
	same(t, strings.Contains(reply[0], "executable file not found"), true)
	same(t, status(exec), new(127))

	exec = a.newExec(`"Cmd":["resized"],"Tty":true`)
	a.want(200, "POST "+exec+"/resize?h=5&w=9", "")
	_, output = a.hijack("POST "+exec+"/start", `{"Tty":true}`)
	same(t, a.text(output), "{9 5}\n")

	a.refused(400, "POST /containers/app/exec", `{"Cmd":["id"],"Privileged":true}`, "Privileged is refused")
	exec = a.newExec(`"Cmd":["hang"]`)
	late := a.newExec(`"Cmd":["echo"]`)
	a.want(200, "POST "+exec+"/start", `{"Detach":true}`)
	same(t, get[containerapi.ExecInspectResponse](a, exec+"/json").Running, true)
	a.want(204, "POST /containers/app/stop", "")
	eventually(t, "the exec ends with its container", func() bool { return status(exec) != nil })
	a.refused(409, "POST "+late+"/start", "{}", "is not running")
	a.refused(409, "POST /containers/app/exec", `{"Cmd":["echo"]}`, "is not running")
}

func TestEvents(t *testing.T) {
	a := newAPI(t, 2)
	a.create("earlier", `"Labels":{"project":"shop"}`)
	stream := json.NewDecoder(a.begin(filtered("GET /events?", `{"type":["container"],"label":["project=shop"]}`), "").Body)
	a.start("stranger", "")
	id := a.start("web", `"Labels":{"project":"shop"},"Cmd":["sleep","exit 4"],"Healthcheck":{"Test":["CMD","echo"],"Interval":1000000}`)
	expect := func(actions ...string) (last eventMessage) {
		for _, action := range actions {
			last = eventMessage{}
			check(t, stream.Decode(&last))
			same(t, []string{string(last.Action), string(last.Status), last.ID, last.Actor.ID}, []string{action, action, id, id})
		}
		return last
	}
	expect("create", "start", "health_status: healthy")
	a.want(204, "POST /containers/web/stop", "")
	same(t, expect("kill", "die").Actor.Attributes, map[string]string{"project": "shop", "name": "web", "image": "app", "exitCode": "4"})
	a.want(204, "DELETE /containers/web", "")
	expect("stop", "destroy")

	now := time.Now()
	past := fmt.Sprintf("GET /events?since=1&until=%d.%09d&", now.Unix(), now.Nanosecond())
	stream = json.NewDecoder(a.begin(filtered(past, `{"container":["web"],"event":["health_status","destroy"]}`), "").Body)
	expect("health_status: healthy", "destroy")
	same(t, stream.Decode(&eventMessage{}), io.EOF)
}
