package bench

import (
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/test/testenv"
)

// baselineVariable names a directory with the programs of the first release.
const baselineVariable = "AGENTSPEC_TEST_BASELINE"

// baseline makes the scripts of a new project start the first release in the place of this one.
func baseline(p *testenv.Project) *testenv.Project {
	dir := os.Getenv(baselineVariable)
	if dir == "" {
		p.T.Skip("make bench builds the first release, in a clone that has its commit")
	}
	p.Env = append(p.Env, "PATH="+dir+":"+strings.TrimSpace(p.Sh("echo $PATH")))
	p.Sh("rm -rf ~/.local/state/agentspec ~/.cache/agentspec")
	return p
}

// figures runs scripts in turns, each of which prints numbers, and returns each script's median.
func figures(turns int, scripts ...contender) []float64 {
	values := make([][]float64, len(scripts))
	for range turns {
		for i, c := range scripts {
			for word := range strings.FieldsSeq(c.Sh(c.command)) {
				n, err := strconv.ParseFloat(word, 64)
				testenv.Check(c.T, err)
				values[i] = append(values[i], n)
			}
		}
	}
	result := make([]float64, len(scripts))
	for i := range values {
		result[i] = median(values[i])
	}
	return result
}

func inSandbox(p *testenv.Project, command string) contender {
	return contender{p, "", fmt.Sprintf("agentspec run --trust --target %s -- %s", p.Runtime.Target, command)}
}

// timed prints the milliseconds of a script's second run, so that neither the sandbox's start nor a cold cache counts.
const timed = `sh -ec "$1" >/dev/null; began=$(date +%s%N); sh -ec "$1" >/dev/null; echo $((($(date +%s%N) - began) / 1000000))`

// BenchmarkWork times what an agent waits for, with the host's own tools, on 3,100 files.
func BenchmarkWork(b *testing.B) {
	withTimer := func(runtime string) *testenv.Project {
		p := project(b, runtime, "host", 3100)
		p.Write("timed", timed)
		return p
	}
	native := withTimer("runc")
	sandboxes := []*testenv.Project{native, withTimer("crun"), withTimer("gvisor-current"), withTimer("gvisor"), baseline(withTimer("gvisor"))}
	docker := project(b, "docker", "host", 3100)
	docker.Write("timed", timed)
	goRoot := fsutil.RealPath(strings.TrimSpace(native.Sh("go env GOROOT")))
	for _, p := range sandboxes {
		p.Spec(fmt.Sprintf(`mounts: "/go": source: %q`, goRoot))
	}
	// The container has the host's tools too, and the repository by a bind mount.
	docker.Sh("mkdir -p ../root/tmp; for dir in bin lib lib64; do ln -s usr/$dir ../root/$dir; done; tar -cC ../root . | docker import - localhost/empty:1")
	inDocker := "docker run --rm --network=none -v /usr:/usr:ro -v " + goRoot + `:/go:ro -v "$PWD":/workspace -w /workspace localhost/empty:1 `
	for _, work := range []struct {
		name, script      string
		turns             int
		current, overBase float64 // the targets for gVisor, if there are any
	}{
		{"`git status`, five times", "for i in 1 2 3 4 5; do git status; done", 5, 3, 3},
		{"`grep -r`, three times", "for i in 1 2 3; do ! grep -r absent d*; done", 5, 4, 1.5},
		{"Copy and remove 1,500 files", "cp -r d0 copy; rm -r copy", 5, 0, 0},
		{"`go build fmt`, cold", "PATH=/go/bin:" + goRoot + "/bin:$PATH GOCACHE=$(mktemp -d) go build fmt", 1, 0, 0},
	} {
		command := "sh timed '" + work.script + "'"
		all := []contender{{native, "", command}}
		for _, p := range sandboxes {
			all = append(all, inSandbox(p, command))
		}
		t := figures(work.turns, append(all, contender{docker, "", inDocker + command})...)
		row(work.name+" on runc, against native", against(t[1], t[0], "ms"), t[1]/t[0], "×", "≤", 1.2)
		row("The same on crun", against(t[2], t[0], "ms"), t[2]/t[0], "×", "≤", 1.2)
		row("The same on a current gVisor", against(t[3], t[0], "ms"), t[3]/t[0], "×", "≤", work.current)
		row("The same on Debian's gVisor, faster than the baseline", against(t[4], t[5], "ms"), t[5]/t[4], "×", "≥", work.overBase)
		row("The same in `docker run` with a bind mount, against native", against(t[6], t[0], "ms"), t[6]/t[0], "×", "", 0)
	}
}

// serveLarge returns the port of a server with 512 MiB at /large.
func serveLarge(b *testing.B) int {
	block := make([]byte, 1<<20)
	return testenv.Serve(b, func(w http.ResponseWriter, r *http.Request) {
		for i := 0; r.URL.Path == "/large" && i < 512; i++ {
			_, _ = w.Write(block)
		}
	})
}

func BenchmarkTunnel(b *testing.B) {
	port := serveLarge(b)
	const download = "curl -fsS --proxytunnel --noproxy '' -o /dev/null -w '%%{speed_download}' http://%s:%d/large"
	for _, c := range []struct {
		runtime string
		target  float64
	}{{"runc", 4}, {"crun", 4}, {"gvisor", 1.5}} {
		var all []contender
		for _, p := range []*testenv.Project{project(b, c.runtime, "host", 0), baseline(project(b, c.runtime, "host", 0))} {
			p.Spec(fmt.Sprintf(`egress: hosts: "web.test": {address: "127.0.0.1", ports: [%d]}`, port))
			all = append(all, inSandbox(p, fmt.Sprintf(download, "web.test", port)))
		}
		speed := figures(3, all...)
		row("A tunnelled download on "+c.runtime+", against the baseline", against(speed[0]/1e6, speed[1]/1e6, "MB/s"), speed[0]/speed[1], "×", "≥", c.target)
	}
}

func BenchmarkBaseline(b *testing.B) {
	image := testenv.NewRegistry(b).Push(b, "busybox:1", testenv.Image(b, v1.Config{}, testenv.Busybox(b)))
	now, then := project(b, "crun", image, 100), baseline(project(b, "crun", image, 100))
	t := medians(21, contender{now, "", run(now)}, contender{then, "", run(then)})
	row("`run -- true` on crun, 100 files, against the baseline", against(t[0], t[1], "ms"), t[0]/t[1], "×", "≤", 0.6)

	rates := []float64{colouredOutput(project(b, "runc", "host", 0)), colouredOutput(baseline(project(b, "runc", "host", 0)))}
	row("A detached run's coloured output for a second of CPU, against the baseline", against(rates[0], rates[1], "MB"), rates[0]/rates[1], "×", "≥", 10)
}

// colouredOutput returns how many megabytes the process of a detached run takes in a second of its own processor time.
func colouredOutput(p *testenv.Project) float64 {
	const megabytes = 16
	p.Write("print", fmt.Sprintf(`yes "$(printf '\033[32mok\033[0m example.test/app/package \033[1mTestSomething\033[0m (0.01s)')" | head -c %d000000
		touch /tmp/finished; exec sleep 600`, megabytes))
	p.Sh("agentspec run -d --target runc -- sh print; until agentspec exec 1 -- test -e /tmp/finished; do sleep 1; done; sleep 2")
	runner := p.Sh(`for pid in $(pgrep -x agentspec); do ! grep -qzx "HOME=$HOME" /proc/$pid/environ || cat /proc/$pid/stat; done`)
	p.Sh("agentspec stop 1")
	return megabytes / processorSeconds(p, runner)
}
