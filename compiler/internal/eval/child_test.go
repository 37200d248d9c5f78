package eval

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/internal/base/dirs"
)

// newHome gives the test the directories of a user who has run something before.
func newHome(t *testing.T) string {
	t.Helper()
	home := t.TempDir()
	t.Setenv("AGENTSPEC_HOME", home)
	if err := os.Mkdir(filepath.Join(home, "state"), 0o700); err != nil {
		t.Fatal(err)
	}
	return home
}

func TestDecodeFillsDefaultsAndNotesPlaces(t *testing.T) {
	newHome(t)
	src := diag.NewSource("agent.cue", onHost+`mounts: "/data": source: "data"`)
	var spec struct {
		Mounts map[string]struct{ Source, Mode string }
	}
	result, err := Decode(t.Context(), Spec, src, &spec)
	if err != nil || len(result.Diagnostics) > 0 {
		t.Fatal(err, result.Diagnostics)
	}
	if got := spec.Mounts["/data"]; got.Source != "data" || got.Mode != "ro" {
		t.Errorf("the mount is %+v", got)
	}
	want := diag.Pos{File: "agent.cue", Line: 2, Column: 26, Length: 6}
	if got := src.Places[`mounts."/data".source`].Value; got != want {
		t.Errorf("the source is at %#v, want %#v", got, want)
	}
}

func TestCancellationIsAnErrorAndNoFaultOfTheSpec(t *testing.T) {
	newHome(t)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	result, err := Decode(ctx, Spec, diag.NewSource("agent.cue", onHost), new(any))
	if !errors.Is(err, context.Canceled) || len(result.Diagnostics) > 0 {
		t.Errorf("got %v and %v", err, result.Diagnostics)
	}
}

func TestWhichResultsAreRemembered(t *testing.T) {
	for _, test := range []struct {
		name          string
		kind          Kind
		first, second string
		newUser, want bool
	}{
		{name: "the same spec", kind: Spec, first: onHost, second: onHost, want: true},
		{name: "an edited spec", kind: Spec, first: onHost, second: onHost + "ports: [80]"},
		{name: "a faulty spec", kind: Spec, first: onHost + "port: 80", second: onHost + "port: 80"},
		{name: "a policy", kind: Policy, first: "waivers: []", second: "waivers: []"},
		{name: "a user who has run nothing", kind: Spec, first: onHost, second: onHost, newUser: true},
	} {
		t.Run(test.name, func(t *testing.T) {
			home := newHome(t)
			if test.newUser {
				t.Setenv("AGENTSPEC_HOME", filepath.Join(home, "unused"))
			}
			file := filepath.Join(home, "file.cue")
			own, err := dirs.Find()
			if err != nil {
				t.Fatal(err)
			}
			ctx := WithMemos(t.Context(), own)
			if _, err := Decode(ctx, test.kind, diag.NewSource(file, test.first), new(any)); err != nil {
				t.Fatal(err)
			}
			// No child can start once the context has ended, so only a remembered result can succeed.
			ctx, cancel := context.WithCancel(ctx)
			cancel()
			_, err = Decode(ctx, test.kind, diag.NewSource(file, test.second), new(any))
			if got := err == nil; got != test.want {
				t.Errorf("remembered: %v, want %v (%v)", got, test.want, err)
			}
		})
	}
}

func TestConstrain(t *testing.T) {
	specs := []map[string]any{{"image": "host", "limits": map[string]any{"cpus": 4}, "command": []string{"sh"}}}
	for _, test := range []struct {
		policy  string
		field   diag.Field
		message string // It is empty if the spec meets the policy.
	}{
		{`spec: limits: cpus: <=4`, "", ""},
		{`spec: limits: pids?: <=100`, "", ""},
		{`spec: limits: cpus: <=2`, "limits.cpus", "is 4, which breaks a constraint"},
		{`spec: command: [...!="sh"]`, "command[0]", `is "sh", which breaks a constraint`},
		{`spec: limits: pids!: int`, "limits.pids", "is not set, and the policy requires it"},
		{`spec: limits: pids: 100`, "limits.pids", "is not set, and the policy requires it"},
		{"spec: image: *\"\" | string\nif spec.image == \"host\" {waivers: []}", "", "waivers depends on spec"},
	} {
		t.Run(test.policy, func(t *testing.T) {
			list, err := Constrain(t.Context(), diag.NewSource("policy.cue", test.policy), specs)
			if err != nil {
				t.Fatal(err)
			}
			if test.message == "" && len(list) == 0 {
				return
			}
			got := onlyDiagnostic(t, list)
			if test.message == "" || got.Field != test.field || !strings.Contains(got.Message, test.message) {
				t.Errorf("got %s: %v, want %s: %q", got.Field, got, test.field, test.message)
			}
		})
	}
}
