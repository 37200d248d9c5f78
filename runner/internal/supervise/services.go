package supervise

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/runner/internal/control"
	"github.com/agentspec/agentspec/runner/internal/service"
	"github.com/agentspec/agentspec/runner/internal/state"
)

// This file is the life of the spec's services within a run. servicebox.go makes the sandbox of each.

// slowServices is how long the command may wait before the user is told what for.
const slowServices = 3 * time.Second

// services are the sandboxes that a run has beside the agent's.
type services struct {
	table    service.Table
	declared []*serviceBox // those of the spec
	group    *service.Group
	running  []*service.Service // in the order of declared
	watching sync.WaitGroup
}

// usesServices reports whether the job is one that the spec's services are for, and not a question to a sandbox.
func (job Job) usesServices() bool { return job.imageDir == "" && !job.onlyProbes() }

// openServices gathers what the services need and what can fail without a trace.
func (r *run) openServices(ctx context.Context, runID string) error {
	if !r.job.usesServices() {
		return nil
	}
	for i, job := range r.job.serviceJobs() {
		b, err := r.openServiceBox(ctx, job, fmt.Sprintf("%s-%d", runID, i+1))
		if err != nil {
			return err
		}
		r.services.declared = append(r.services.declared, b)
	}
	return nil
}

// setUpServices makes the directory of each service.
func (r *run) setUpServices(ctx context.Context) error {
	r.record.Services = nil
	for _, b := range r.services.declared {
		if err := r.setUpServiceBox(ctx, b); err != nil {
			return err
		}
		r.boxes = append(r.boxes, &b.box)
		r.record.Services = append(r.record.Services, state.Service{Name: b.role.Name})
	}
	return nil
}

// startServices starts them without waiting. stop must be called, also after an error. A signal during it kills them.
func (r *run) startServices(ctx context.Context, signals <-chan os.Signal) (stop func(), err error) {
	all := &r.services
	var stopProxies []func()
	stop = func() {
		r.stopServices(signals)
		for _, stopProxy := range stopProxies {
			stopProxy()
		}
	}
	for _, b := range all.declared {
		start, stopProxy, err := r.startProxy(ctx, &b.box, b.Artifact.Run.Egress, b.vault, b.process, &all.table)
		if err != nil {
			return stop, err
		}
		stopProxies = append(stopProxies, stopProxy)
		b.start = start
		s, err := r.newService(ctx, b)
		if err != nil {
			return stop, err
		}
		if err := all.table.Add(s); err != nil {
			return stop, err
		}
		all.running = append(all.running, s)
	}
	all.group = service.StartGroup(ctx, all.running)
	return stop, nil
}

// forwards returns the ports of the agent's loopback that lead to services.
func (all *services) forwards() map[uint16]channel.Destination {
	forwards := map[uint16]channel.Destination{}
	for _, b := range all.declared {
		if b.role.Localhost {
			for _, port := range b.role.Ports {
				forwards[port] = channel.Destination{Host: b.role.Name, Port: uint32(port)}
			}
		}
		for local, port := range b.role.LocalhostPorts {
			forwards[local] = channel.Destination{Host: b.role.Name, Port: uint32(port)}
		}
	}
	return forwards
}

// awaitServices returns once all are ready.
func (r *run) awaitServices(ctx context.Context) error {
	if len(r.services.running) == 0 {
		return nil
	}
	defer r.stage(ctx, "wait for the services")()
	group := r.services.group
	slow := time.AfterFunc(slowServices, func() {
		if names := group.Unready(); len(names) > 0 {
			r.workspace().Tellf("waiting for %s to be ready", text.Some(names))
		}
	})
	defer slow.Stop()
	err := group.AwaitReady()
	if failure, ok := errors.AsType[*service.Failure](err); ok {
		r.noteServiceFailed(ctx, failure.Service, nil)
	}
	return err
}

// watchServices reports each service that dies, from the command's start on.
func (r *run) watchServices(ctx context.Context) {
	for _, s := range r.services.running {
		r.services.watching.Go(func() {
			end := s.Wait()
			if end.Asked || s.Role.Once {
				return
			}
			r.interject(fmt.Sprintf("service %s %s", s.Role.Name, end.Describe()))
			var status *int
			if end.Err == nil {
				status = &end.Status
			}
			r.noteServiceFailed(ctx, s.Role.Name, status)
		})
	}
}

// interject tells the user something while the command has the terminal, or has only its own output to be read by.
func (r *run) interject(message string) {
	switch stdio := r.wiring.Stdio; {
	case r.console != nil:
		fmt.Fprintf(r.console, "\r\nagentspec: %s\r\n", message)
	case r.job.Detached:
		fmt.Fprintf(stdio.Err, "agentspec: %s\n", message)
	case stdio.Own != nil && stdio.Own.Interactive(): // In raw mode, a new line does not return to the margin.
		fmt.Fprint(stdio.Own.Out, "\r\n")
		defer fmt.Fprint(stdio.Own.Out, "\r")
	}
	r.workspace().Tell(message)
}

func (r *run) noteServiceFailed(ctx context.Context, name string, status *int) {
	if err := r.editRecord(ctx, func() { r.record.NoteServiceFailed(name, status) }); err != nil {
		r.workspace().Tellf("cannot note that service %s failed: %v", name, err)
	}
}

func (r *run) stopServices(signals <-chan os.Signal) {
	all := &r.services
	if all.group == nil || len(all.running) == 0 {
		return
	}
	r.dropGuest() // The agent's sandbox is gone, and this may take some seconds.
	r.announce("stop the services")
	hurry, kill := context.WithCancel(context.Background())
	defer kill()
	go func() {
		for {
			select {
			case sig := <-signals:
				if sig != syscall.SIGWINCH {
					kill()
				}
			case <-hurry.Done():
				return
			}
		}
	}()
	all.group.Stop(hurry)
	all.watching.Wait()
	for _, s := range all.running {
		all.table.Remove(s)
		if end := s.Wait(); end.Unsent != nil {
			r.workspace().Tellf("the data of service %s is as it was before this start: %v", s.Role.Name, end.Unsent)
		}
	}
}

// execInService starts a command beside that of a service.
func (r *run) execInService(e control.Exec) (ssh.Channel, <-chan *ssh.Request, error) {
	s := r.services.table.Find(e.Service)
	if s == nil {
		return nil, nil, fmt.Errorf("service %s is not running", e.Service)
	}
	if e.Terminal == nil {
		return s.Exec(e.Command, nil)
	}
	return s.Exec(e.Command, e.Terminal, "TERM="+usualTerm)
}

// serviceFailed reports whether the run holds the output of a service or a process that failed.
func (r *run) serviceFailed() bool {
	return slices.ContainsFunc(slices.Concat(r.record.Services, r.record.Processes), func(s state.Service) bool { return s.Failed })
}
