package service

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/wire/channel"
)

// shownLines is how many of a service's last lines come with its failure.
const shownLines = 20

// A Failure is why a service or a [Process] did not become ready. It wraps an [advice.Error] with its last lines.
type Failure struct {
	Service string
	advice  *advice.Error
}

func (f *Failure) Error() string { return f.advice.Error() }
func (f *Failure) Unwrap() error { return f.advice }

// failure says what is wrong with the service. checkOutput is what its last check printed.
func (s *Service) failure(what, hint string, checkOutput []string) *Failure {
	problem := fmt.Errorf("service %s %s", s.Role.Name, what)
	return &Failure{Service: s.Role.Name, advice: &advice.Error{Err: problem, Details: s.output.details(checkOutput), Hint: hint}}
}

// details returns the last lines, and then those of the last check.
func (o *Output) details(checkOutput []string) []string {
	details := o.LastLines(shownLines)
	for _, line := range checkOutput {
		details = append(details, "ready: "+line)
	}
	return details
}

// endedEarly is the failure of a service that has ended before the command could use it.
func (s *Service) endedEarly() *Failure {
	end := s.Wait()
	if end.Err != nil {
		own := advice.Error{Hint: "mend the service"}
		if explained, ok := errors.AsType[*advice.Error](end.Err); ok {
			own = *explained
		}
		own.Err = fmt.Errorf("service %s: %s", s.Role.Name, end.Err.Error())
		return &Failure{Service: s.Role.Name, advice: &own}
	}
	hint := "mend it; if it must start as root, give it  root: true"
	switch {
	case end.Failure != "":
		return s.failure("did not start: "+s.output.mask(end.Failure), "give it a  command  that its image has", nil)
	case end.Status == 0:
		hint = "keep its server in the foreground, or give it  once: true  if it is meant to exit"
	case s.Role.Root || s.Role.Once:
		hint = "mend it"
	}
	return s.failure(end.Describe(), hint, nil)
}

// Describe says how the service ended, as the rest of a sentence that begins with its name.
func (e End) Describe() string {
	switch {
	case e.Err != nil:
		return "lost its sandbox"
	case e.Status == channel.StatusSignal+int(syscall.SIGKILL):
		return "was killed, perhaps at its limit of memory"
	}
	return fmt.Sprintf("exited with status %d", e.Status)
}
