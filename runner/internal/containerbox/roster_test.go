package containerbox

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/secret"
	"github.com/agentspec/agentspec/runner/internal/auditlog"
	"github.com/agentspec/agentspec/runner/internal/docker"
	"github.com/agentspec/agentspec/runner/internal/state"
	"github.com/agentspec/agentspec/test/testenv"
)

const secretValue = "s3cr3t-value-0123"

// useRoster has each named container run, print its name and be removed. It returns the last list, and the run's directory.
func useRoster(t *testing.T, names ...string) (saved []state.Container, dir string) {
	file := filepath.Join(t.TempDir(), "value")
	testenv.WriteFile(t, file, secretValue)
	vault, err := secret.Open(t.Context(), []plan.Secret{{Name: "KEY"}}, map[string]plan.SecretSource{"KEY": {File: file}}, "", "run")
	testenv.Check(t, err)
	dir = t.TempDir()
	log := auditlog.New(filepath.Join(dir, state.LogFile), func(s string) string { return s })
	defer log.Close()
	roster := NewRoster(RosterConfig{Dir: dir, Log: log, Needles: vault.Needles, Save: func(list []state.Container) { saved = list }})
	for i, name := range names {
		change := docker.Change{ID: fmt.Sprint(i), Name: name, Image: "registry.test/db:" + name, State: "running"}
		roster.Note(change)
		output := roster.Output(name)
		_, err := io.WriteString(output, name+"\n")
		testenv.Check(t, err)
		testenv.Check(t, output.Close())
		change.State = docker.StateRemoved
		roster.Note(change)
	}
	roster.Close()
	return saved, dir
}

func TestRosterMasksSecrets(t *testing.T) {
	saved, dir := useRoster(t, secretValue)
	kept := fmt.Sprint(saved)
	for _, name := range []string{state.LogFile, saved[0].OutputFile()} {
		data, err := os.ReadFile(filepath.Join(dir, name))
		testenv.Check(t, err)
		kept += string(data)
	}
	if strings.Contains(kept, secretValue) {
		t.Errorf("the value is in %s", kept)
	}
}

func TestRosterForgetsTheOldestThatWereRemoved(t *testing.T) {
	var names []string
	for i := range maxRemoved + 3 {
		names = append(names, fmt.Sprint("c", i))
	}
	saved, dir := useRoster(t, names...)
	outputs, _ := filepath.Glob(dir + "/output.*")
	if len(saved) != maxRemoved || saved[0].Name != "c3" || len(outputs) != maxRemoved {
		t.Errorf("%d containers from %s on, and %d outputs, are kept", len(saved), saved[0].Name, len(outputs))
	}
}
