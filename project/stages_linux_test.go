package project_test

import (
	"context"
	"errors"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/project"
	"github.com/agentspec/agentspec/runner"
	"github.com/agentspec/agentspec/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// A fixture is a repository whose spec mounts ~/data, for this process to run.
type fixture struct {
	*testenv.Project
	t       *testing.T
	options project.Options
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{Project: testenv.NewProject(t, testenv.Named("runc"), "host"), t: t}
	t.Setenv("HOME", f.Home)
	t.Setenv("PATH", testenv.Path())
	f.options = project.Options{Root: f.Root + "/own", Approve: func(context.Context, project.Question) error { return nil }}
	f.Spec(`mounts: "/data": source: "~/data"`)
	f.Sh("mkdir ~/data ~/private; echo .env >.gitignore; git add -A; git commit -qm spec")
	return f
}

func (f *fixture) open() *project.Project {
	p, err := project.Open(f.t.Context(), f.Dir+"/agent.cue", f.options)
	testenv.Check(f.t, err)
	return p
}

func (f *fixture) resolve(request project.Request) (*project.Resolved, error) {
	pinned, err := f.open().Pin(f.t.Context())
	testenv.Check(f.t, err)
	request.Targets = []plan.Target{"runc"}
	return pinned.Resolve(f.t.Context(), request)
}

func (f *fixture) approve(request project.Request) *project.Approved {
	resolved, err := f.resolve(request)
	testenv.Check(f.t, err)
	approved, err := resolved.Approve(f.t.Context())
	testenv.Check(f.t, err)
	return approved
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}

func TestEachStartChecksTheHostAgain(t *testing.T) {
	for want, change := range map[string]func(*fixture){
		"no longer leads where it did": func(f *fixture) { f.Sh("rmdir ~/data; ln -s private ~/data") },
		"is a socket":                  func(f *fixture) { testenv.Check(t, syscall.Mknod(f.Home+"/data/s", syscall.S_IFSOCK|0o600, 0)) },
		"HEAD ignores .env":            func(f *fixture) { f.Sh(": >.gitignore; touch .env") },
		"not among the approved grants": func(f *fixture) {
			_, err := project.Revoke(t.Context(), f.Dir+"/agent.cue", f.options)
			testenv.Check(t, err)
		},
	} {
		f := newFixture(t)
		f.options.Revision = "HEAD"
		command := []string{"echo", "approved"}
		approved := f.approve(project.Request{Command: command})
		command[1] = "changed"
		var out strings.Builder
		session, err := approved.Start(t.Context(), runner.Streams{Out: &out})
		testenv.Check(t, err)
		_, err = session.Wait()
		if err != nil || out.String() != "approved\n" {
			t.Fatalf("the first start gives %q, %v", out.String(), err)
		}
		change(f)
		_, err = approved.Start(t.Context(), runner.Streams{})
		wantError(t, err, want)
	}
}

func TestASpecThatHasChangedIsNeitherTrustedNorOverwritten(t *testing.T) {
	f := newFixture(t)
	used, unused := f.open(), f.open()
	_, err := used.AllowInSpec(t.Context(), "a.test")
	testenv.Check(t, err)
	_, err = used.Trust(t.Context(), "")
	testenv.Check(t, err)
	f.Spec(`mounts: "/private": source: "~/private"`)
	if _, err := used.Trust(t.Context(), ""); !errors.Is(err, project.ErrChanged) {
		t.Errorf("Trust gives %v", err)
	}
	if _, err := unused.AllowInSpec(t.Context(), "b.test"); !errors.Is(err, project.ErrChanged) || !strings.Contains(f.Read("agent.cue"), "private") {
		t.Errorf("Allow gives %v, and leaves %s", err, f.Read("agent.cue"))
	}
	f.options.Revision = "HEAD"
	_, err = f.open().AllowInSpec(t.Context(), "b.test")
	wantError(t, err, "nothing is written for it")
}

func TestALateAnswerIsRecorded(t *testing.T) {
	f := newFixture(t)
	f.options.Approve = nil
	resolved, err := f.resolve(project.Request{})
	testenv.Check(t, err)
	_, err = resolved.Approve(t.Context())
	if refusal, ok := errors.AsType[*project.NotApprovedError](err); !ok || refusal.Question.Grants[0].Kind != "mount" {
		t.Fatalf("got %v", err)
	}
	testenv.Check(t, resolved.Trust(t.Context()))
	_, err = resolved.Approve(t.Context())
	testenv.Check(t, err)
}

func TestABatchRunsOnlyAsItWasStarted(t *testing.T) {
	f := newFixture(t)
	request := project.Request{Command: []string{"touch", "new"}, Batch: &project.BatchRequest{}}
	f.Write("policy.cue", "waivers: []")
	f.options.Policies = []string{f.Dir + "/policy.cue"}
	own := f.approve(request)
	b, err := own.NewBatch(t.Context())
	testenv.Check(t, err)
	_, err = own.Start(t.Context(), runner.Streams{})
	wantError(t, err, "is for a batch")
	wantError(t, f.approve(project.Request{Command: []string{"true"}, Batch: request.Batch}).RunBatch(t.Context(), b, nil, nil), "another request")
	f.options.Policies = nil
	wantError(t, f.approve(request).RunBatch(t.Context(), b, nil, nil), "another request or policy")

	origin, err := b.Origin()
	testenv.Check(t, err)
	f.options.Policies = origin.Policies
	testenv.Check(t, f.approve(origin.Request).RunBatch(t.Context(), b, nil, nil))
	if task := b.Tasks(t.Context())[0]; task.Status != project.TaskDone || task.Files != 1 {
		t.Errorf("got %+v", task)
	}
}

func TestRequestsThatContradictThemselves(t *testing.T) {
	f := newFixture(t)
	for want, request := range map[string]project.Request{
		"neither a prompt":  {Command: []string{"true"}, Prompt: "x"},
		"only sync":         {Sync: true},
		"only leave":        {Resume: "1", ThreeWay: true},
		"and no batch":      {Resume: "1", Batch: &project.BatchRequest{}},
		"not within":        {Dir: "../etc"},
		"cannot be a run":   {Name: "../x"},
		"at least one at a": {Batch: &project.BatchRequest{Jobs: -1}},
		"not blank":         {Prompt: " "},
	} {
		_, err := f.resolve(request)
		wantError(t, err, want)
	}
}

func TestAnotherRootKeepsTheUsualStateOutOfReach(t *testing.T) {
	f := newFixture(t)
	testenv.Check(t, os.MkdirAll(f.State(), 0o700))
	f.open()
	if entries, _ := os.ReadDir(f.Home + "/.cache"); len(entries) > 0 {
		t.Errorf("the usual cache has %v", entries)
	}
	f.Spec(`mounts: "/state": source: "~/.local/state/agentspec"`)
	_, err := project.Open(t.Context(), f.Dir+"/agent.cue", f.options)
	wantError(t, err, "keeps its approvals")
}
