package runner_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/runner"
	"github.com/agentspec/agentspec/runner/audit"
	"github.com/agentspec/agentspec/targets"
	"github.com/agentspec/agentspec/test/testenv"
)

// A rig is a runner with a workspace and a state directory of its own.
type rig struct {
	*runner.Runner
	t         *testing.T
	workspace string
	root      string
	log       testenv.Buffer
}

func newRig(t *testing.T) *rig {
	testenv.Require(t, "runc")
	t.Setenv("AGENTSPEC_GUEST", filepath.Join(testenv.Bin(), "agentspec-guest"))
	r := &rig{t: t, workspace: testenv.TempDir(t), root: testenv.TempDir(t)}
	testenv.WriteFile(t, filepath.Join(r.workspace, "README"), "hello\n")
	logger := slog.New(slog.NewTextHandler(&r.log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	var err error
	r.Runner, err = runner.Open(r.workspace, runner.Options{Root: r.root, Logger: logger})
	testenv.Check(t, err)
	return r
}

// job returns one that runs a script on the host's own programs. Each change is made to its Plan.
func (r *rig) job(script string, changes ...func(*plan.Plan)) runner.Job {
	p := &plan.Plan{Image: plan.Image{Kind: plan.HostImage}, Source: diag.NewSource("agent.cue", "")}
	for _, change := range changes {
		change(p)
	}
	target, err := targets.Lookup("runc")
	testenv.Check(r.t, err)
	a, err := targets.Lower(p, target)
	testenv.Check(r.t, err)
	return runner.Job{Artifact: a, Command: []string{"sh", "-c", script}}
}

func (r *rig) start(ctx context.Context, job runner.Job, streams runner.Streams) *runner.Session {
	s, err := r.Start(ctx, job, streams)
	testenv.Check(r.t, err)
	r.t.Cleanup(func() {
		s.Stop()
		_, _ = s.Wait()
	})
	return s
}

func (r *rig) await(out *testenv.Buffer, text string) {
	r.t.Helper()
	if !testenv.Eventually(func() bool { return strings.Contains(out.String(), text) }) {
		r.t.Fatalf("the output never held %q: %q", text, out.String())
	}
}

func (r *rig) finish(s *runner.Session, status int) *runner.Run {
	r.t.Helper()
	run, err := s.Wait()
	testenv.Check(r.t, err)
	if got := *run.Info().Exit; got != status {
		r.t.Fatalf("it exited %d, want %d", got, status)
	}
	return run
}

func TestSeveralSessionsRunAtOnce(t *testing.T) {
	r := newRig(t)
	const count = 3
	var sessions [count]*runner.Session
	var outputs [count]bytes.Buffer
	var inputs [count]*io.PipeWriter
	for i := range sessions {
		var in io.Reader
		in, inputs[i] = io.Pipe()
		job := r.job(`read name; echo $name >$name; echo $name; echo $name >&2`)
		sessions[i] = r.start(t.Context(), job, runner.Streams{In: in, Out: &outputs[i], Err: &outputs[i]})
	}
	for _, s := range sessions { // None can end before all have started.
		for e := range s.Events() {
			if _, ok := e.(runner.Started); ok {
				break
			}
		}
	}
	for i, s := range sessions {
		name := fmt.Sprint("file", i)
		fmt.Fprintln(inputs[i], name)
		changes, err := r.finish(s, 0).Changes(t.Context())
		testenv.Check(t, err)
		if len(changes) != 1 || changes[0].Path != name || outputs[i].String() != name+"\n"+name+"\n" {
			t.Errorf("session %d changed %v and printed %q", i, changes, outputs[i].String())
		}
	}
	if runs, _ := filepath.Glob(r.root + "/state/workspaces/*/runs/*"); len(runs) != count {
		t.Errorf("the root holds the runs %v", runs)
	}
}

func TestCancellingASessionStopsItAndKeepsItsChanges(t *testing.T) {
	r := newRig(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var out testenv.Buffer
	s := r.start(ctx, r.job(`echo work >kept; echo ready; exec sleep 600`), runner.Streams{Out: &out})
	r.await(&out, "ready")
	cancel()
	run, err := s.Wait()
	if !errors.Is(err, context.Canceled) || run == nil {
		t.Fatalf("Wait returned %v, %v", run, err)
	}
	if info := run.Info(); info.State != runner.Unapplied || info.Files != 1 || *info.Exit != 128+int(syscall.SIGTERM) {
		t.Errorf("the run is %+v", info)
	}
}

func TestASessionGetsOnlyTheSignalsThatAreSentToIt(t *testing.T) {
	r := newRig(t)
	var out testenv.Buffer
	script := `trap "echo int" INT; trap "echo usr1" USR1; trap "exit 7" TERM; echo ready; while :; do sleep 0.05; done`
	s := r.start(t.Context(), r.job(script), runner.Streams{Out: &out})
	r.await(&out, "ready")

	own := make(chan os.Signal, 1)
	signal.Notify(own, syscall.SIGINT)
	defer signal.Stop(own)
	testenv.Check(t, syscall.Kill(os.Getpid(), syscall.SIGINT))
	<-own
	if !testenv.Eventually(func() bool { return s.Signal(syscall.SIGUSR1) == nil }) {
		t.Fatal("it takes no signal")
	}
	r.await(&out, "usr1")
	s.Stop()
	run := r.finish(s, 7)
	if strings.Contains(out.String(), "int") {
		t.Error("the process's own signal reached the command")
	}

	_, execErr := run.DialSSH(t.Context())
	for _, err := range []error{s.Signal(syscall.SIGUSR1), execErr} {
		notRunning, ok := errors.AsType[*runner.NotRunningError](err)
		if !ok || !notRunning.Ended || notRunning.Name != "1" || hintOf(err) == "" {
			t.Errorf("after the end: %#v", err)
		}
	}
}

func hintOf(err error) string {
	if failure, ok := errors.AsType[*diag.Failure](err); ok {
		return failure.Hint
	}
	return ""
}

func TestASessionsTerminalIsResizedAndKeptFromTheClipboard(t *testing.T) {
	r := newRig(t)
	var out testenv.Buffer
	in, keys := io.Pipe()
	defer keys.Close()
	script := `printf '\033]52;c;eA==\a'; stty size; until [ "$(stty size)" = "40 120" ]; do sleep 0.05; done`
	s := r.start(t.Context(), r.job(script), runner.Streams{In: in, Out: &out, Terminal: &runner.Size{Rows: 30, Columns: 100}})
	r.await(&out, "30 100")
	if s.Resize(runner.Size{Rows: -1, Columns: 80}) == nil {
		t.Error("a negative size was taken")
	}
	testenv.Check(t, s.Resize(runner.Size{Rows: 40, Columns: 120}))
	r.finish(s, 0)
	if strings.Contains(out.String(), "52;") {
		t.Errorf("the output can write the clipboard: %q", out.String())
	}
}

func TestEventsTellWhatASessionDid(t *testing.T) {
	r := newRig(t)
	testenv.Require(t, "curl")
	port := testenv.Serve(t, func(http.ResponseWriter, *http.Request) { t.Error("a denied request arrived") })
	job := r.job(fmt.Sprintf(`curl -s --noproxy "" http://127.0.0.1:%d/ >/dev/null; echo done`, port))
	job.Apart = runner.ToFile
	var told []string
	job.Started = func(info runner.Info) { told = append(told, info.Name) }
	s := r.start(t.Context(), job, runner.Streams{})
	run := r.finish(s, 0)

	var seen []string
	for e := range s.Events() {
		switch e := e.(type) {
		case runner.Started:
			seen = append(seen, "started "+e.Info.Name)
		case runner.Request:
			seen = append(seen, string(e.Verdict))
		case runner.Ended:
			seen = append(seen, "ended "+string(e.Info.State))
		}
	}
	if got, want := strings.Join(seen, ", "), "started 1, "+string(audit.Deny)+", ended unchanged"; got != want || len(told) != 1 {
		t.Errorf("the events were %q, want %q; Started was told %v", got, want, told)
	}
	var out bytes.Buffer
	testenv.Check(t, run.Output(t.Context(), &out, false))
	if out.String() != "done\n" {
		t.Errorf("it kept the output %q", out.String())
	}
}
