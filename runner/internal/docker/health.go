package docker

import (
	"fmt"
	"slices"
	"sync"
	"time"

	containerapi "github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/events"

	"github.com/agentspec/agentspec/runner/internal/docker/create"
)

// watchHealth probes a container until it exits, by Docker's rules: a failure in the start period does not count,
// and the first success ends that period.
func (e *engine) watchHealth(c *container, r *run, check *create.Health) {
	periodEnd := time.Now().Add(check.StartPeriod)
	for {
		interval := check.Interval
		if time.Now().Before(periodEnd) {
			interval = check.StartInterval
		}
		select {
		case <-time.After(max(interval, minProbeInterval)):
		case <-r.ctx.Done():
			return
		}
		result := probe(r.sandbox, c.command(check.Args), check.Timeout)
		if result.ExitCode == 0 {
			periodEnd = time.Time{}
		}
		e.mu.Lock()
		if r.ctx.Err() == nil {
			e.recordProbe(c, result, check.Retries, result.Start.Before(periodEnd))
		}
		e.mu.Unlock()
	}
}

// recordProbe needs mu to be held.
func (e *engine) recordProbe(c *container, result *containerapi.HealthcheckResult, retries int, excused bool) {
	health := *c.health
	health.Log = append(slices.Clone(health.Log[max(0, len(health.Log)+1-maxProbes):]), result)
	switch {
	case result.ExitCode == 0:
		health.FailingStreak = 0
		health.Status = containerapi.Healthy
	case !excused:
		health.FailingStreak++
		if health.FailingStreak >= retries {
			health.Status = containerapi.Unhealthy
		}
	}
	if health.Status != c.health.Status {
		e.announce(c, events.ActionHealthStatus+": "+events.Action(health.Status), nil)
	}
	c.health = &health
}

// probe runs a health check once. As in Docker, one that cannot start or takes too long has the status -1.
func probe(sandbox Sandbox, command Command, timeout time.Duration) *containerapi.HealthcheckResult {
	result := &containerapi.HealthcheckResult{Start: time.Now(), ExitCode: -1}
	defer func() { result.End = time.Now() }()
	var output probeOutput
	command.Stdout = &output
	command.Stderr = &output
	process, err := sandbox.Exec(command)
	if err != nil {
		result.Output = startFailure(command, err).Error()
		return result
	}
	timer := time.AfterFunc(timeout, func() { process.Signal(sigkill) })
	status := process.Wait()
	if !timer.Stop() {
		result.Output = fmt.Sprintf("Health check exceeded timeout (%v)", timeout)
		return result
	}
	result.ExitCode = status
	result.Output = string(output.kept)
	return result
}

// probeOutput keeps the start of both of a probe's outputs.
type probeOutput struct {
	mu   sync.Mutex
	kept []byte
}

func (o *probeOutput) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.kept = append(o.kept, p[:min(len(p), maxProbeOutput-len(o.kept))]...)
	return len(p), nil
}
