package runner

import (
	"context"
	"io"

	"github.com/agentspec/agentspec/runner/internal/state"
)

// A Container is one that the agent has made through the run's Docker API.
type Container struct {
	Name  string         `json:"name"`           // which a later container may have too
	Image string         `json:"image"`          // spelled in full
	State ContainerState `json:"state"`          // as of the last reading
	Exit  *int           `json:"exit,omitempty"` // its command's last status, unless that is running or never ran
}

// A ContainerState is how far a container has come.
type ContainerState string

// The states of a container.
const (
	ContainerCreated ContainerState = "created"
	ContainerRunning ContainerState = "running"
	ContainerExited  ContainerState = "exited"
	ContainerRemoved ContainerState = "removed" // by the agent, or by the end of the run
)

func containersOf(stored []state.Container) (containers []Container) {
	for _, c := range stored {
		containers = append(containers, Container{Name: c.Name, Image: c.Image, State: ContainerState(c.State), Exit: c.Exit})
	}
	return containers
}

// ContainerOutput is [Run.ServiceOutput] for the latest container of a name.
func (run *Run) ContainerOutput(ctx context.Context, name string, w io.Writer, follow bool) error {
	return publicError(run.follower().ContainerOutput(run.logged(ctx), name, run.runner.guard(w), follow))
}
