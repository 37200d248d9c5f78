package state

import (
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/text"
)

// A Container is one that the agent made since the run's last start. The type of that name in package runner describes the fields.
type Container struct {
	Number int            `json:"number"`
	Name   string         `json:"name"`
	Image  string         `json:"image"`
	State  ContainerState `json:"state"`
	Exit   *int           `json:"exit,omitempty"`
}

// A ContainerState is how far a container has come.
type ContainerState string

// The states of a container.
const (
	ContainerCreated ContainerState = "created"
	ContainerRunning ContainerState = "running"
	ContainerExited  ContainerState = "exited"
	ContainerRemoved ContainerState = "removed"
)

// The files of containers are named by numbers, so that no name of the agent's choice is part of a path.
const (
	containerDirPrefix    = "container-"
	containerOutputPrefix = "output.container-"

	// DockerDir holds the logs and volumes of the Docker API.
	DockerDir = containerDirPrefix + "api"
)

// ContainerDir returns the name of the directory of a run's nth sandbox for a container.
func ContainerDir(n int) string { return containerDirPrefix + strconv.Itoa(n) }

// OutputFile returns the name of the file with the end of the container's output.
func (c Container) OutputFile() string { return containerOutputPrefix + strconv.Itoa(c.Number) }

// AddSandbox notes one that is about to start while the run goes on.
func (rec *Record) AddSandbox(s Sandbox) { rec.OtherSandboxes = append(rec.OtherSandboxes, s) }

// DropSandbox notes that the sandbox in a directory is gone.
func (rec *Record) DropSandbox(dir string) {
	rec.OtherSandboxes = slices.DeleteFunc(slices.Clone(rec.OtherSandboxes), func(s Sandbox) bool { return s.Dir == dir })
}

// endContainers notes that every container is gone with the run's sandboxes.
func (rec *Record) endContainers() {
	rec.Containers = slices.Clone(rec.Containers) // An earlier Info may share it.
	for i := range rec.Containers {
		rec.Containers[i].State = ContainerRemoved
	}
}

// FindContainer returns the latest container of that name.
func (rec *Record) FindContainer(name string) (Container, error) {
	var names []string
	for _, c := range slices.Backward(rec.Containers) {
		if c.Name == name {
			return c, nil
		}
		if !slices.Contains(names, c.Name) {
			names = append(names, c.Name)
		}
	}
	if len(names) == 0 {
		return Container{}, advice.Errorf("the agent can start them if the spec has  containers", "run %s has had no containers", rec.Name)
	}
	return Container{}, advice.Errorf("it has had "+text.Some(names), "run %s has no container called %s", rec.Name, text.Name(name))
}

// RemoveContainerDirs deletes the sandboxes and the volumes of containers, which must have ended.
func (run *Run) RemoveContainerDirs() error { return run.removeWithPrefix(containerDirPrefix) }

// ForgetContainers drops all that is kept of the containers of an earlier start.
func (run *Run) ForgetContainers() error {
	run.Containers = nil
	if err := run.RemoveContainerDirs(); err != nil {
		return err
	}
	return run.removeWithPrefix(containerOutputPrefix)
}

func (run *Run) removeWithPrefix(prefix string) error {
	entries, err := os.ReadDir(run.Dir)
	errs := []error{err}
	for _, e := range entries {
		if strings.HasPrefix(e.Name(), prefix) {
			errs = append(errs, fsutil.RemoveAll(run.Path(e.Name())))
		}
	}
	return errors.Join(errs...)
}
