package control

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/runner/internal/terminal"
	"github.com/agentspec/agentspec/test/testenv"
)

// A fakeRun has no sandbox. It notes what it is asked for.
type fakeRun struct {
	checkpoints chan error // the answers to give
	stopped     chan struct{}
	execs       chan Exec
	dials       chan uint16
}

func (fakeRun) Cut(egress.Pattern)           {}
func (fakeRun) Refuse(int) bool              { return false }
func (r fakeRun) CountChanges() error        { return nil }
func (r fakeRun) KeepCheckpoint() error      { return <-r.checkpoints }
func (r fakeRun) Checkpoint() error          { return <-r.checkpoints }
func (r fakeRun) Stop()                      { close(r.stopped) }
func (r fakeRun) Console() *terminal.Console { return nil }

func (r fakeRun) Exec(e Exec) (ssh.Channel, <-chan *ssh.Request, error) {
	r.execs <- e
	return nil, nil, ErrNotRunning
}

func (r fakeRun) Dial(port uint16) (net.Conn, error) {
	r.dials <- port
	return nil, ErrNotRunning
}

func connected(t *testing.T) (fakeRun, Client) {
	run := fakeRun{make(chan error, 1), make(chan struct{}), make(chan Exec, 1), make(chan uint16, 8)}
	dir := testenv.TempDir(t)
	server, err := Listen(dir, run)
	testenv.Check(t, err)
	t.Cleanup(func() { server.Close() })
	client, err := Connect(t.Context(), dir)
	testenv.Check(t, err)
	return run, client
}

func TestACheckpointsAnswerKeepsItsKind(t *testing.T) {
	run, client := connected(t)
	// A failure can quote a file's name, which the agent chooses.
	lookalike := "cannot read: " + ErrNotRunning.Error()
	for _, c := range []struct{ answer, want error }{
		{nil, nil},
		{fmt.Errorf("a part: %w", ErrNotRunning), ErrNotRunning},
		{errors.New(lookalike), Refusal(lookalike)},
	} {
		run.checkpoints <- c.answer
		if got := client.Checkpoint(); !errors.Is(got, c.want) {
			t.Errorf("the answer %v arrived as %#v", c.answer, got)
		}
	}
	testenv.Check(t, client.Stop())
	<-run.stopped
}

func TestACommandArrivesWordForWord(t *testing.T) {
	run, client := connected(t)
	streams, err := os.Create(filepath.Join(testenv.TempDir(t), "streams"))
	testenv.Check(t, err)
	defer streams.Close()
	stdio := Stdio{Files: terminal.Files{In: streams, Out: streams, Err: streams}}

	want := Exec{Command: []string{"echo", "two words", "$HOME"}, Dir: "src"}
	status, err := client.Exec(want, stdio)
	testenv.Check(t, err)
	if got := <-run.execs; !reflect.DeepEqual(got, want) || status != channel.StatusFailure {
		t.Errorf("the run got %+v, and its refusal had the status %d", got, status)
	}
	if _, err := client.Attach(stdio); !errors.Is(err, ErrNoConsole) {
		t.Errorf("attaching to a run without a console gave %v", err)
	}
}

func TestForwardingLeadsOnlyIntoTheSandbox(t *testing.T) {
	run, client := connected(t)
	for _, address := range []string{"elsewhere.test:81", "localhost:82"} {
		if _, err := client.Dial("tcp", address); err == nil {
			t.Errorf("%s was reached", address)
		}
	}
	if len(run.dials) != 1 || <-run.dials != 82 {
		t.Error("the run was not asked for its own loopback alone")
	}
	if _, err := client.Listen("tcp", "127.0.0.1:0"); err == nil {
		t.Error("a port of the client's was forwarded")
	}
}
