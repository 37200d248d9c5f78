package supervise

import (
	"context"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/internal/imagebuild"
	"github.com/agentspec/agentspec/internal/secret"
	"github.com/agentspec/agentspec/runner/internal/control"
	"github.com/agentspec/agentspec/runner/internal/service"
	"github.com/agentspec/agentspec/runner/internal/state"
	"github.com/agentspec/agentspec/runner/internal/terminal"
)

// lastSetupFile, in a workspace's state, names what its setup was last built from.
const lastSetupFile = "last-setup"

// A build shows that a run's image is being added to, which may take minutes. From its
// first layer on, the run is listed, can be stopped, and keeps what the steps print.
type build struct {
	run    *run
	id     string
	server io.Closer       // nil until a layer is built
	kept   *service.Output // likewise
}

// begin returns the writer for the output of a layer's steps.
func (b *build) begin(ctx context.Context, l imagebuild.LayerJob) (io.WriteCloser, error) {
	if err := b.list(ctx); err != nil {
		return nil, err
	}
	if l.Title == "setup" {
		b.explainRebuild(l)
	}
	return terminal.NewEcho(b.run.job.Progress, b.kept.Stream()), nil
}

func (b *build) list(ctx context.Context) (err error) {
	if b.server != nil {
		return nil
	}
	r := b.run
	// The real command cannot be shown before its secrets are known.
	if err := r.ensureRecord(ctx, b.id, []string{"setup"}); err != nil {
		return err
	}
	noSecrets := func() secret.Needles { return nil }
	b.kept, err = service.OpenOutput(r.record.Path(state.SetupOutputFile), noSecrets)
	if err != nil {
		return err
	}
	r.closeLater(b.kept)
	b.server, err = control.Listen(r.record.Dir, onlyStoppable{r.stop})
	return err
}

func (b *build) end() {
	if b.server != nil {
		b.server.Close()
	}
}

// explainRebuild tells the user if nothing but a variable makes setup run again.
func (b *build) explainRebuild(l imagebuild.LayerJob) {
	w := b.run.workspace()
	file := filepath.Join(w.Dir, lastSetupFile)
	last, _ := os.ReadFile(file) // It is absent at first.
	steps, variables, _ := strings.Cut(string(last), " ")
	if steps == string(l.Steps) && variables != string(l.Variables) {
		w.Tell("setup runs again because a variable has changed; put one that only the agent needs in  runEnv  and not in  env")
	}
	_ = os.WriteFile(file, []byte(l.Steps+" "+l.Variables), 0o600) // At worst, the next one is not explained.
}

// onlyStoppable is a run that has no sandbox yet, as its control socket sees it.
type onlyStoppable struct{ stop func() }

func (s onlyStoppable) Stop()                       { s.stop() }
func (onlyStoppable) Checkpoint() error             { return control.ErrNotRunning }
func (onlyStoppable) KeepCheckpoint() error         { return control.ErrNotRunning }
func (onlyStoppable) CountChanges() error           { return control.ErrNotRunning }
func (onlyStoppable) Cut(egress.Pattern)            {}
func (onlyStoppable) Refuse(int) bool               { return false }
func (onlyStoppable) Console() *terminal.Console    { return nil }
func (onlyStoppable) Dial(uint16) (net.Conn, error) { return nil, control.ErrNotRunning }

func (onlyStoppable) Exec(control.Exec) (ssh.Channel, <-chan *ssh.Request, error) {
	return nil, nil, control.ErrNotRunning
}
