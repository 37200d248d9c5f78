package containers

import (
	"testing"

	"github.com/agentspec/agentspec/test/testenv"
)

// What each client is expected to print here is what it prints against Docker's own daemon.

func TestTheCLI(t *testing.T) {
	onEach(t, []string{"runc", "gvisor"}, func(t *testing.T, runtime string) {
		p := newProject(t, runtime, testenv.DockerCLI)
		p.Run("sh -e cli.sh").OK().Prints(`hello
status 7: complaint
piped and /bin
started
web running
page
page
status 3
fed
web
137
made
web exited
web
left: none
`)
	})
}

func TestCompose(t *testing.T) {
	onEach(t, []string{"runc"}, func(t *testing.T, runtime string) {
		p := newProject(t, runtime, testenv.DockerCLI, testenv.DockerCompose)
		p.pushPostgres()
		p.Run("sh -e compose.sh").OK().Prints(`hello
db running healthy
web running healthy
web-1  | serving
1
left: none
`)
	})
}

func TestLessUsualCommands(t *testing.T) {
	onEach(t, nil, func(t *testing.T, runtime string) {
		p := newProject(t, runtime, testenv.DockerCLI, testenv.DockerCompose)
		p.Run("sh -e more.sh").OK().Prints(`linux
linux
1
linux
terminal
status 127
kept
notes
result
one
turn
turn
apart
one
back
status 5
job-1  | working
once
left: none
`)
	})
}

func TestTestcontainersForGo(t *testing.T) {
	testcontainers(t, testenv.TestcontainersGo, "testcontainers-go")
}

func TestTestcontainersForNode(t *testing.T) {
	testcontainers(t, testenv.Node, "node /usr/local/app/main.js")
}

// The guest traces commands on an old gVisor, where two execs in quick succession can hang a traced process.
func TestManyExecsAtOnce(t *testing.T) {
	testenv.LongOnly(t)
	t.Parallel()
	newProject(t, "gvisor", testenv.TestcontainersGo).Run("testcontainers-go execs").OK().Prints("succeeded: 80\n")
}

func testcontainers(t *testing.T, client, command string) {
	onEach(t, nil, func(t *testing.T, runtime string) {
		p := newProject(t, runtime, client)
		p.pushPostgres()
		p.Run(command + " generic").OK().Prints("http: page\nlogs: starting\nfile: page\nexec: inside 3\npeer: page\n")
		p.Run(command + " postgres").OK().Prints("query: hello\n")
	})
}
