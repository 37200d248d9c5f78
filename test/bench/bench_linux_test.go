package bench

import (
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/agentspec/agentspec/targets"
	"github.com/agentspec/agentspec/test/testenv"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// A contender is a command line that is timed, and a script that is run, untimed, before each time.
type contender struct {
	*testenv.Project
	before, command string
}

// medians times the contenders in turns, after one turn to warm up. The result is in milliseconds.
func medians(turns int, all ...contender) []float64 {
	times := make([][]float64, len(all))
	for turn := range turns + 1 {
		for i, c := range all {
			c.Sh(c.before)
			words := strings.Fields(c.command)
			program := strings.TrimSpace(c.Sh("command -v " + words[0]))
			began := time.Now()
			c.Start(c.Command(program, words[1:]...)).Wait().OK()
			if turn > 0 {
				times[i] = append(times[i], float64(time.Since(began).Microseconds())/1000)
			}
		}
	}
	result := make([]float64, len(all))
	for i := range times {
		result[i] = median(times[i])
	}
	return result
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func row(work, figures string, got float64, unit, sign string, target float64) {
	if target == 0 {
		fmt.Printf("| %s | %s | %.3g%s | | |\n", work, figures, got, unit)
		return
	}
	verdict := "**missed**"
	if sign == "≤" && got <= target || sign == "≥" && got >= target {
		verdict = "holds"
	}
	fmt.Printf("| %s | %s | %.3g%s | %s %g%[4]s | %[7]s |\n", work, figures, got, unit, sign, target, verdict)
}

func against(ours, theirs float64, unit string) string {
	return fmt.Sprintf("%.4g against %.4g %s", ours, theirs, unit)
}

func project(b *testing.B, runtime, image string, files int) *testenv.Project {
	p := testenv.NewProject(b, testenv.Named(runtime), image)
	p.Patience = 30 * time.Minute
	content, noise := make([]byte, 1024), rand.NewChaCha8([32]byte{})
	for i := range files {
		_, _ = noise.Read(content)
		p.Write(fmt.Sprintf("d%d/d%d/f%d", i/1500, i/50, i), hex.EncodeToString(content))
	}
	p.Sh("agentspec lock; git add -A; git -c gc.auto=0 commit -qm files; git -c pack.window=0 gc -q; sync")
	return p
}

func run(p *testenv.Project) string {
	return "agentspec run --target " + string(p.Runtime.Target) + " -- true"
}

func withSrt(p *testenv.Project) {
	testenv.WriteFile(p.T, p.Home+"/.srt-settings.json", `{"network": {"allowedDomains": ["localhost"], "deniedDomains": []}, "filesystem": {"denyRead": [], "allowWrite": [], "denyWrite": []}}`)
}

func BenchmarkStart(b *testing.B) {
	image := testenv.NewRegistry(b).Push(b, "busybox:1", testenv.Image(b, v1.Config{}, testenv.Busybox(b)))
	for _, runtime := range []string{"runc", "gvisor-current"} {
		p := project(b, runtime, image, 100)
		bare := "runc --root ../state run --bundle ../bundle bare"
		if runtime != "runc" {
			// A current runsc leaves a mount in its state directory.
			bare = "unshare --mount runsc --root ../state --network=none --ignore-cgroups run --bundle ../bundle bare"
		}
		p.Sh(`mkdir -p ../bundle/rootfs/bin; cd ../bundle; cp $(command -v busybox) rootfs/bin/true; runc spec; sed -i 's/"sh"/"true"/; s/"terminal": true/"terminal": false/' config.json`)
		p.Write("own.cue", fmt.Sprintf("image: %q\ncommand: [\"true\"]\n", image))
		p.Sh("agentspec build -f own.cue --bundle ../own --target " + string(p.Runtime.Target))
		own := strings.Replace(bare, "../bundle", p.Root+"/own", 1) // a current runsc cannot write to a root at a relative path
		t := medians(21, contender{p, "", run(p)}, contender{p, "", bare}, contender{p, "", own}, contender{p, "", "agentspec help"})
		row("`run -- true`, 100 files, beyond bare "+filepath.Base(p.Runtime.Program), against(t[0], t[1], "ms"), t[0]-t[1], " ms", "≤", 50)
		fmt.Printf("| Of that: the sandbox's profile and guest; starting agentspec; the rest | %.0f; %.0f; %.0f ms | | | |\n", t[2]-t[1], t[3], t[0]-t[2]-t[3])
	}
	p := project(b, "crun", image, 100)
	withSrt(p)
	all := []contender{{p, "", run(p)}, {p, "", "srt true"}}
	for _, name := range []string{"docker", "podman"} {
		engine := project(b, name, image, 0)
		engine.Sh("mkdir -p ../root/bin; cp $(command -v busybox) ../root/bin/true; tar -cC ../root . | " + name + " import - localhost/bare:1")
		all = append(all, contender{engine, "", name + " run --rm --network=none localhost/bare:1 /bin/true"})
	}
	t := medians(21, all...)
	for i, target := range []float64{6, 3, 1.5} {
		row("The same on crun, faster than `"+[]string{"srt true", "docker run", "podman run"}[i]+"`", against(t[0], t[i+1], "ms"), t[i+1]/t[0], "×", "≥", target)
	}
}

const editTen = "for i in 0 1 2 3 4 5 6 7 8 9; do echo $$ >>d$((i * 3))/d$((i * 90))/f$((i * 4500)); done"

func kibibytes(p *testenv.Project, script string) float64 {
	n, err := strconv.ParseFloat(strings.Fields(p.Sh(script))[0], 64)
	testenv.Check(p.T, err)
	return n
}

// warmRun returns the time and the peak memory of one with ten files edited since the last.
func warmRun(p *testenv.Project) (ms, mib float64) {
	const before = editTen + "; agentspec discard 2>/dev/null || true; " + awaitSpare
	ms = medians(5, contender{p, before, run(p)})[0]
	p.Sh(before)
	last := p.Start(p.RunCommand("true"))
	last.Wait().OK()
	return ms, float64(last.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) / 1024
}

func BenchmarkLarge(b *testing.B) {
	p := project(b, "runc", "host", 50_000)
	tree := strings.TrimSpace(p.Sh("echo d*"))
	cold := contender{p, awaitSpare + "; agentspec prune --all; sync", run(p)}
	t := medians(3, cold, contender{p, awaitSpare + "; rm -rf ../copy; mkdir ../copy; sync", "cp -a " + tree + " ../copy"})
	copying := t[1]
	ms, mib := warmRun(p)
	row("50,000 files, 10 edited, faster than `cp -a`", against(ms, copying, "ms"), copying/ms, "×", "≥", 8)
	row("The first run there, against `cp -a`", against(t[0], copying, "ms"), t[0]/copying, "×", "≤", 2)
	hurried := medians(3, contender{p, "", run(p)})[0]
	row("A run there at once after another, against `cp -a`", against(hurried, copying, "ms"), hurried/copying, "×", "", 0)

	edit := "agentspec run --target runc -- sh -c '" + strings.ReplaceAll(editTen, "$$", "$(date +%N)") + "'; " + awaitSpare
	t = medians(3, contender{p, edit, "agentspec diff"}, contender{p, "", "agentspec apply"}, contender{p, "git status", "git status"})
	for i, command := range []string{"diff", "apply"} {
		row("`"+command+"` of 10 files there, beyond twice `git status`", against(t[i], t[2], "ms"), t[i]-2*t[2], " ms", "≤", 50)
	}

	p.Sh("agentspec prune --all")
	p.Env = append(p.Env, "AGENTSPEC_WORKSPACES=overlay")
	layered, _ := warmRun(p)
	row("50,000 files on an overlay, faster than `cp -a`", against(layered, copying, "ms"), copying/layered, "×", "≥", 8)
	const start, disk = "agentspec run -d --target runc -- sleep 600", "du -sk ~/.local/state"
	one := kibibytes(p, "agentspec prune --all; "+start+" >/dev/null; "+disk)
	twenty := kibibytes(p, "for i in $(seq 19); do "+start+" >/dev/null; done; "+disk)
	p.Sh("agentspec ls | awk '$2 == \"running\" {print $1}' | xargs -n1 agentspec stop")
	row("Disk of 20 runs at once on overlays, beyond one", against(twenty/1024, one/1024, "MiB"), 100*(twenty/one-1), "%", "≤", 5)

	if !testing.Short() {
		hugeMS, hugeMiB := warmRun(project(b, "runc", "host", 500_000))
		row("500,000 files: time against 50,000", against(hugeMS, ms, "ms"), hugeMS/ms, "×", "≤", 12)
		row("500,000 files: memory against 50,000", against(hugeMiB, mib, "MiB"), hugeMiB/mib, "×", "≤", 12)
	}
}

// BenchmarkSync has the user edit as many files as the agent has added.
func BenchmarkSync(b *testing.B) {
	var seconds []float64
	for _, files := range []int{1000, 4000, 16_000} {
		p := project(b, "runc", "host", files)
		p.Run(fmt.Sprintf("mkdir new; for i in $(seq %d); do echo $i >new/$i; done", files)).OK()
		var times []float64
		for range 3 {
			p.Sh("for f in d*/*/*; do echo more >>$f; done")
			sync := p.Start(p.Command("agentspec", "run", "--resume", "1", "--sync", "--", "true"))
			sync.Wait().OK().Says(fmt.Sprintf("brought in your changes to %d files", files))
			times = append(times, sync.ProcessState.UserTime().Seconds())
		}
		seconds = append(seconds, median(times))
	}
	figures := fmt.Sprintf("%.2g, %.2g and %.2g s", seconds[0], seconds[1], seconds[2])
	row("`--sync` of 1,000, 4,000 and 16,000 files: user CPU, the last against the first", figures, seconds[2]/seconds[0], "×", "≤", 16)
}

func BenchmarkProxy(b *testing.B) {
	port := serveLarge(b)
	p := project(b, "runc", "host", 0)
	withSrt(p)
	p.Spec(fmt.Sprintf(`egress: hosts: "web.test": {address: "127.0.0.1", ports: [%d]}`, port))
	p.Write("measure", `for i in $(seq $3); do curl -fsS --noproxy '' -o /dev/null -w "%{$2}\n" $1; done`)
	measure := func(path, what string, times int) (figures [2]float64) {
		var values [2][]float64
		for range 3 {
			for i, command := range []string{"agentspec run --trust --target runc -- sh measure http://web.test", "srt sh measure http://localhost"} {
				for word := range strings.FieldsSeq(p.Sh(fmt.Sprintf("%s:%d/%s %s %d", command, port, path, what, times))) {
					n, err := strconv.ParseFloat(word, 64)
					testenv.Check(b, err)
					values[i] = append(values[i], n)
				}
			}
		}
		return [2]float64{median(values[0]), median(values[1])}
	}
	speed, wait := measure("large", "speed_download", 2), measure("small", "time_total", 50)
	row("Download through the proxy on runc, against `srt`", against(speed[0]/1e6, speed[1]/1e6, "MB/s"), speed[0]/speed[1], "×", "≥", 4)
	row("A request on a new connection, against `srt`", against(wait[0]*1e3, wait[1]*1e3, "ms"), wait[0]/wait[1], "×", "≤", 0.5)
}

func BenchmarkCompile(b *testing.B) {
	registry := testenv.NewRegistry(b)
	p := project(b, "qemu", registry.Push(b, "busybox:1", testenv.Image(b, v1.Config{}, testenv.Busybox(b))), 0)
	var names []string
	for _, t := range targets.All() {
		names = append(names, string(t.Name))
	}
	p.Spec(fmt.Sprintf(`egress: {presets: ["github"], hosts: "api.test": {}}, secrets: TOKEN: broker: hosts: ["api.test"], limits: time: "1h"
		kubernetes: registry: "registry.test/team", overrides: {seatbelt: image: "host", tart: image: %q}`, testenv.MachineImage(b, registry)))
	p.Sh("agentspec lock; { agentspec schema; echo '#Spec'; } >../schema.cue")
	p.Sh("mkdir -p " + p.State())
	// After a new comment, the last evaluation is of no use.
	for _, c := range []struct{ when, before string }{{"", ""}, {" after an edit", "echo // $$ >>agent.cue"}} {
		t := medians(21, contender{p, c.before, "agentspec build --target " + strings.Join(names, ",")}, contender{p, c.before, "agentspec check"}, contender{p, "", "cue vet agent.cue ../schema.cue"})
		row("`build` for all targets"+c.when+", against `cue vet`", against(t[0], t[2], "ms"), t[0]/t[2], "×", "≤", 3)
		row("`check`"+c.when+", against `cue vet`", against(t[1], t[2], "ms"), t[1]/t[2], "×", "≤", 3)
	}
}

func BenchmarkIdle(b *testing.B) {
	p := project(b, "runc", "host", 100)
	p.Run("true").OK()
	idle := p.Start(p.RunCommand("echo ready; exec sleep 600"))
	idle.Await("ready")
	time.Sleep(2 * time.Second)
	resident := func(pid string) float64 { return kibibytes(p, "ps -o rss= -p "+pid) / 1024 }
	runner := strconv.Itoa(idle.Process.Pid)
	ours, guest := resident(runner), resident("$(pgrep -P $(pgrep -P "+runner+"))")
	p.Agentspec("stop").OK()
	idle.Wait()
	row("Resident memory of an idle run", fmt.Sprintf("runner %.1f and guest %.1f MiB", ours, guest), ours+guest, " MiB", "≤", 40)
}

func BenchmarkServices(b *testing.B) {
	image := testenv.NewRegistry(b).Push(b, "busybox:1", testenv.Image(b, v1.Config{}, testenv.Busybox(b)))
	alone := project(b, "runc", image, 100)
	p := project(b, "runc", image, 100)
	p.Spec(fmt.Sprintf(`for name in ["a", "b", "c", "d", "e"] {
		services: (name): {image: %q, command: ["httpd", "-f", "-p", "80"], ports: [80]}
	}`, image))
	t := medians(11, contender{p, "", run(p)}, contender{alone, "", run(alone)})
	fmt.Printf("| `run -- true` on runc with five services, against none | %s | | | |\n", against(t[0], t[1], "ms"))

	idle := p.Start(p.RunCommand("echo ready; exec sleep 600"))
	idle.Await("ready")
	time.Sleep(2 * time.Second)
	mib := kibibytes(p, "ps -o rss= -p "+strconv.Itoa(idle.Process.Pid)) / 1024
	p.Agentspec("stop").OK()
	idle.Wait()
	row("Resident memory of the runner with five idle services", fmt.Sprintf("%.1f MiB", mib), mib, " MiB", "≤", 80)
}
