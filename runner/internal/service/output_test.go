package service

import (
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/secret"
	"github.com/agentspec/agentspec/test/testenv"
)

func needlesOf(t *testing.T, value string) secret.Needles {
	file := filepath.Join(t.TempDir(), "value")
	testenv.WriteFile(t, file, value)
	vault, err := secret.Open(t.Context(), []plan.Secret{{Name: "KEY"}}, map[string]plan.SecretSource{"KEY": {File: file}}, "", "run")
	testenv.Check(t, err)
	return vault.Needles()
}

func openOutput(t *testing.T, needles *secret.Needles) *Output {
	o, err := OpenOutput(filepath.Join(t.TempDir(), "output"), func() secret.Needles { return *needles })
	testenv.Check(t, err)
	t.Cleanup(func() { o.Close() })
	return o
}

func kept(t *testing.T, o *Output) string {
	var all strings.Builder
	r := Reader{Path: o.path}
	defer r.Close()
	testenv.Check(t, r.Copy(&all))
	return all.String()
}

func TestOutputKeepsItsEndAndAFollowerMissesNothing(t *testing.T) {
	o := openOutput(t, new(secret.Needles))
	o.limit = 100
	follower := Reader{Path: o.path}
	defer follower.Close()
	var written, followed strings.Builder
	stream := o.Stream()
	for i := range 1000 {
		fmt.Fprintf(io.MultiWriter(stream, &written), "line %04d\n", i)
		if i%17 == 0 { // Meanwhile, the file is replaced once or twice.
			testenv.Check(t, follower.Copy(&followed))
		}
	}
	testenv.Check(t, follower.Copy(&followed))
	if followed.String() != written.String() {
		t.Errorf("the follower got %d bytes of %d", followed.Len(), written.Len())
	}
	if got := kept(t, o); len(got) != 200 || !strings.HasSuffix(written.String(), got) {
		t.Errorf("kept %q, want the last 200 bytes", got)
	}
}

func TestOutputMasksASecretHoweverItIsWritten(t *testing.T) {
	const first, refreshed = "first-line-of-a-key\nsecond-line-of-a-key", "a-refreshed-value"
	needles := needlesOf(t, first)
	o := openOutput(t, &needles)
	stream := o.Stream()
	for _, c := range "a " + first + " b\nc a-refr" {
		fmt.Fprintf(stream, "%c", c)
	}
	needles = append(needles, needlesOf(t, refreshed)...)
	fmt.Fprint(stream, "eshed-value")
	stream.Close()
	want := "a *******************\n******************** b\nc *****************"
	if got := kept(t, o); got != want {
		t.Errorf("kept %q, want %q", got, want)
	}
}
