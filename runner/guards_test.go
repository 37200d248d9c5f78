package runner_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/runner"
	"github.com/agentspec/agentspec/test/testenv"
)

func TestAMountThatWouldUndoAGuardIsRefused(t *testing.T) {
	home := testenv.TempDir(t)
	t.Setenv("HOME", home)
	r := newRig(t)
	outside := testenv.TempDir(t)
	for _, name := range []string{"plain/file", "pipes/deep/file", "repo/.git/config"} {
		testenv.WriteFile(t, filepath.Join(outside, name), "content\n")
	}
	testenv.Check(t, syscall.Mkfifo(filepath.Join(outside, "pipes/deep/pipe"), 0o600))
	testenv.Check(t, os.Symlink(home, filepath.Join(outside, "link")))

	// The Plan's own spelling is harmless, as it is when a program never asks the compiler about this host.
	mounting := func(source string, mode plan.Mode) runner.Job {
		job := r.job("cat /data/file", func(p *plan.Plan) {
			p.Mounts = []plan.Mount{{Path: "/data", Source: "../data", Mode: mode}}
		})
		job.MountSources = map[string]string{"../data": source}
		return job
	}
	brokered := r.job("true", func(p *plan.Plan) {
		p.Mounts = []plan.Mount{{Path: "/data", Source: "../data", Mode: plan.ReadOnly}}
		p.Secrets = []plan.Secret{{Name: "TOKEN", Broker: []egress.Pattern{"api.test"}}}
	})
	brokered.MountSources = map[string]string{"../data": outside + "/plain"}
	brokered.SecretSources = map[string]plan.SecretSource{"TOKEN": {File: outside + "/plain/file"}}

	for name, c := range map[string]struct {
		job  runner.Job
		want string
	}{
		"the home":           {mounting(home, plan.ReadOnly), "holds your home directory"},
		"a copy of the home": {mounting(home, plan.Copy), "holds your home directory"},
		"a link to the home": {mounting(outside+"/link", plan.ReadOnly), "holds your home directory"},
		"the workspace":      {mounting(r.workspace, plan.ReadWrite), "holds the real workspace"},
		"the state":          {mounting(r.root, plan.ReadOnly), "agentspec keeps its approvals"},
		"a git directory":    {mounting(outside+"/repo/.git", plan.ReadOnly), "a .git directory"},
		"a pipe within":      {mounting(outside+"/pipes", plan.ReadOnly), "is a named pipe"},
		"a relative path":    {mounting("../data", plan.ReadOnly), "have not been resolved"},
		"a secret's file":    {brokered, "a mount would show the value"},
	} {
		_, runErr := r.Run(t.Context(), c.job)
		_, startErr := r.Start(t.Context(), c.job, runner.Streams{})
		_, askErr := r.Ask(t.Context(), c.job)
		_, bundleErr := r.Bundle(t.Context(), c.job, filepath.Join(outside, "bundle"))
		for call, err := range map[string]error{"Run": runErr, "Start": startErr, "Ask": askErr, "Bundle": bundleErr} {
			if err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("%s, with %s: got %v, want %q", call, name, err, c.want)
			}
		}
	}
	if runs, _ := r.List(); len(runs) > 0 {
		t.Errorf("a refused job left %d runs", len(runs))
	}

	answer, err := r.Ask(t.Context(), mounting(outside+"/plain", plan.ReadOnly))
	if err != nil || answer != "content\n" {
		t.Errorf("a harmless mount gave %q, %v", answer, err)
	}
	searched := mounting(outside+"/pipes", plan.ReadOnly)
	searched.Command = []string{"true"}
	artifact.Unseal(searched.Artifact).MountsSearched = true
	if _, err := r.Ask(t.Context(), searched); err != nil {
		t.Errorf("a mount was searched a second time: %v", err)
	}
}

func TestTheSpecAndItsLockAreMarkedWithoutBeingNamed(t *testing.T) {
	r := newRig(t)
	testenv.WriteFile(t, filepath.Join(r.workspace, "box.cue"), "image: \"host\"\n")
	job := r.job("echo more >>box.cue; echo new >box.lock; echo new >other.cue", func(p *plan.Plan) {
		p.Source = diag.NewSource("project/box.cue", "")
	})
	run, err := r.Run(t.Context(), job)
	testenv.Check(t, err)
	_, err = run.Apply(t.Context(), runner.Selection{})
	marked, ok := errors.AsType[*runner.MarkedError](err)
	if !ok || hintOf(err) == "" {
		t.Fatalf("Apply returned %v", err)
	}
	var paths []string
	for _, c := range marked.Changes {
		paths = append(paths, c.Path)
	}
	if !slices.Equal(paths, []string{"box.cue", "box.lock"}) {
		t.Errorf("these were marked: %v", paths)
	}
}

func TestTheDebugLogHasStagesAndDecisionsAndNoSecret(t *testing.T) {
	r := newRig(t)
	t.Setenv("DEMO_TOKEN", "the-secret-value")
	job := r.job("echo the-argument", func(p *plan.Plan) { p.Secrets = []plan.Secret{{Name: "TOKEN"}} })
	job.SecretSources = map[string]plan.SecretSource{"TOKEN": {Env: "DEMO_TOKEN"}}
	job.Env = []string{"NAME=the-variable"}
	r.finish(r.start(t.Context(), job, runner.Streams{}), 0)

	logged := r.log.String()
	wanted := []string{"copy the workspace", "copy or overlay", "stream or share", "run the command", "record the changes"}
	for _, want := range wanted {
		if !strings.Contains(logged, want) {
			t.Errorf("the log lacks %q:\n%s", want, logged)
		}
	}
	for _, private := range []string{"the-secret-value", "the-argument", "the-variable"} {
		if strings.Contains(logged, private) {
			t.Errorf("the log holds %q:\n%s", private, logged)
		}
	}
}
