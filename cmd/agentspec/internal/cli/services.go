package cli

import (
	"context"
	"fmt"

	"github.com/agentspec/agentspec/runner"
)

// summarizeServices names each service and each process that failed, and says where its output is.
func summarizeServices(info runner.Info) {
	for _, s := range info.Services {
		if s.Failed {
			notifyf("service %s %s; its output is in  agentspec log %s --service %[1]s", s.Name, describeFailure(s.Exit), info.Name)
		}
	}
	for _, p := range info.Processes {
		if p.Failed {
			notifyf("process %s %s; its output is in  agentspec log %s --start %[1]s", p.Name, describeFailure(p.Exit), info.Name)
		}
	}
}

func describeFailure(exit *int) string {
	if exit == nil {
		return "failed"
	}
	return fmt.Sprintf("exited with status %d before the command ended", *exit)
}

// serviceCandidates lists the services of the named run or, with no name, of any run of the workspace.
func (in invocation) serviceCandidates(ctx context.Context, name string) []candidate {
	return in.namesInRuns(ctx, name, func(info runner.Info) (names []string) {
		for _, s := range info.Services {
			names = append(names, s.Name)
		}
		return names
	})
}

// processCandidates lists the processes of start in the same way.
func (in invocation) processCandidates(ctx context.Context, name string) []candidate {
	return in.namesInRuns(ctx, name, func(info runner.Info) (names []string) {
		for _, p := range info.Processes {
			names = append(names, p.Name)
		}
		return names
	})
}
