package bench

import (
	"compress/gzip"
	"fmt"
	"strings"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/agentspec/agentspec/test/testenv"
)

// BenchmarkDatabase has one client select rows: from a service, and from a server on the sandbox's own loopback.
func BenchmarkDatabase(b *testing.B) {
	p := project(b, "runc", "host", 0)
	image := testenv.NewRegistry(b).Push(b, "postgres:1", testenv.Postgres(b, testenv.BestPostgresEntrypoint(b)))
	p.Spec(fmt.Sprintf(`path: [%q, "$PATH"], services: db: {image: %q, ports: [5432], env: {POSTGRES_USER: "app", POSTGRES_PASSWORD: "secret", POSTGRES_DB: "app"}}`,
		testenv.PostgresBin(b), image))
	p.Write("rate", `export PGHOST=$1 PGUSER=app PGDATABASE=postgres PGPASSWORD=secret
		if [ $1 = 127.0.0.1 ]; then { initdb -U app /tmp/db && pg_ctl -D /tmp/db -o '-k /tmp' -l /tmp/log start; } >&2; fi
		until pg_isready -q; do sleep 0.1; done
		pgbench -qi && pgbench -S -T 3 | awk '/^tps/ {print $3}'`)
	rates := figures(3, inSandbox(p, "sh rate db"), inSandbox(p, "sh rate 127.0.0.1"))
	row("`pgbench -S` against a service on runc, and over loopback", against(rates[0], rates[1], "a second"), rates[0]/rates[1], "×", "≥", 0.5)
}

// awaitSpare stands for the seconds between two runs, in which the spare copy is made. Its maker holds that lock.
const awaitSpare = "sleep 0.3; for lock in ~/.local/state/agentspec/workspaces/*/spares/lock; do [ ! -e $lock ] || flock $lock true; done; sync"

// BenchmarkLargeOnAnEngine runs a command that edits a file, and then diff.
func BenchmarkLargeOnAnEngine(b *testing.B) {
	image := testenv.NewRegistry(b).Push(b, "busybox:1", testenv.Image(b, v1.Config{}, testenv.Busybox(b)))
	var all []contender
	for _, p := range []*testenv.Project{project(b, "docker", image, 50_000), baseline(project(b, "docker", image, 50_000))} {
		p.Write("work", "agentspec run --target docker -- sh -c 'echo more >>d0/d0/f0' && agentspec diff")
		all = append(all, contender{p, "agentspec discard 2>/dev/null || true; " + awaitSpare, "sh work"})
	}
	t := medians(3, all...)
	row("Run, edit and `diff` on Docker, 50,000 files, faster than the baseline", against(t[0], t[1], "ms"), t[1]/t[0], "×", "≥", 4)
}

// compressed returns an image with its layers in gzip, as a public registry has them.
func compressed(b *testing.B, image v1.Image) v1.Image {
	config, err := image.ConfigFile()
	testenv.Check(b, err)
	layers, err := image.Layers()
	testenv.Check(b, err)
	result := testenv.Image(b, config.Config)
	for _, plain := range layers {
		layer, err := tarball.LayerFromOpener(plain.Uncompressed, tarball.WithCompressionLevel(gzip.DefaultCompression), tarball.WithCompressedCaching)
		testenv.Check(b, err)
		result, err = mutate.AppendLayers(result, layer)
		testenv.Check(b, err)
	}
	return result
}

// BenchmarkPull times a first run less a second, which leaves the pull and the unpacking.
func BenchmarkPull(b *testing.B) {
	image := testenv.NewRegistry(b).Push(b, "postgres:1", compressed(b, testenv.Postgres(b, testenv.BestPostgresEntrypoint(b))))
	p := project(b, "runc", image, 0)
	p.Write("export", "crane export "+image+" - | tar -x -C ../root")
	const forget = "chmod -R u+w ~/.cache/agentspec/images 2>/dev/null || true; rm -rf ~/.cache/agentspec/images"
	t := medians(5, contender{p, forget, run(p)}, contender{p, "", run(p)}, contender{p, "rm -rf ../root; mkdir ../root", "sh export"})
	row("A cold pull and unpack, against `crane export` and `tar -x`", against(t[0]-t[1], t[2], "ms"), (t[0]-t[1])/t[2], "×", "≤", 1.2)
}

// BenchmarkIdleProcessor lasts for one checkpoint, and counts the programs that the runner has waited for.
func BenchmarkIdleProcessor(b *testing.B) {
	const watched = time.Minute
	p := project(b, "runc", "host", 3100)
	idle := p.Start(p.RunCommand("echo more >>d0/d0/f0; echo ready; exec sleep 600"))
	idle.Await("ready")
	stat := fmt.Sprintf("cat /proc/%d/stat", idle.Process.Pid)
	before := processorSeconds(p, p.Sh(stat))
	time.Sleep(watched)
	share := 100 * (processorSeconds(p, p.Sh(stat)) - before) / watched.Seconds()
	p.Agentspec("stop").OK()
	idle.Wait()
	row("Processor for an idle run of 3,100 files", fmt.Sprintf("%.2f%% of a core", share), share, "%", "≤", 1)
}

// processorSeconds adds up the times in a process's /proc/PID/stat.
func processorSeconds(p *testenv.Project, stat string) (seconds float64) {
	const ticksPerSecond = 100
	for _, field := range strings.Fields(stat)[13:17] {
		var ticks float64
		_, err := fmt.Sscan(field, &ticks)
		testenv.Check(p.T, err)
		seconds += ticks / ticksPerSecond
	}
	return seconds
}
