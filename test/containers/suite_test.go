package containers

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/agentspec/agentspec/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// A project has Docker's clients in its agent's image, and the files of testdata/workspace.
// Its spec allows the images that the variables BUSYBOX and POSTGRES name.
type project struct {
	*testenv.Project
	registry *testenv.Registry
}

// onEach runs a test on every runtime under LONG: on runc and gVisor for each user, and on Docker and QEMU for root.
// Otherwise it runs on those in sample, for one user.
func onEach(t *testing.T, sample []string, test func(t *testing.T, runtime string)) {
	t.Parallel()
	for _, runtime := range []string{"runc", "gvisor", "docker", "qemu"} {
		t.Run(runtime, func(t *testing.T) {
			if !testenv.Long() && !slices.Contains(sample, runtime) {
				t.Skip("make test LONG=1 runs it")
			}
			if testenv.SecondHalf() && (runtime == "docker" || runtime == "qemu") {
				t.Skip("it ran as root")
			}
			testenv.OnceOnly(t)
			test(t, runtime)
		})
	}
}

func newProject(t *testing.T, runtime string, clients ...string) project {
	registry := testenv.NewRegistry(t)
	agent := registry.Push(t, "agent:1", testenv.ClientImage(t, clients...))
	registry.Push(t, "busybox:1", testenv.Image(t, v1.Config{}, testenv.Busybox(t)))
	p := project{testenv.NewProject(t, testenv.Named(runtime), agent), registry}
	p.Patience = 15 * time.Minute // On qemu, each container is an emulated machine.
	p.spec("")

	files, err := filepath.Glob("testdata/workspace/*")
	testenv.Check(t, err)
	for _, file := range files {
		content, err := os.ReadFile(file)
		testenv.Check(t, err)
		p.Write(filepath.Base(file), string(content))
	}
	return p
}

// spec writes the spec, with more fields.
func (p project) spec(fields string) {
	p.Spec(fmt.Sprintf(`containers: images: ["%[1]s/busybox:1", "%[1]s/postgres:*"]
		env: {BUSYBOX: "%[1]s/busybox:1", POSTGRES: "%[1]s/postgres:1"}
		%[2]s`, p.registry.Host, fields))
}

func (p project) pushPostgres() {
	p.registry.Push(p.T, "postgres:1", testenv.Postgres(p.T, testenv.BestPostgresEntrypoint(p.T)))
}
