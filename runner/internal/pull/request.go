package pull

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/imagename"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/fetch/image"
	"github.com/agentspec/agentspec/internal/fetch/pins"
	"github.com/agentspec/agentspec/runner/audit"
	"github.com/agentspec/agentspec/runner/internal/auditlog"
	"github.com/agentspec/agentspec/runner/internal/docker"
)

// The rules that the log names.
const (
	imagesRule = "containers.images"
	loginRule  = "containers.login"
	policyRule = "denyHosts"
	limitRule  = "limit"
)

// maxFix keeps a line of a spec within what the log holds of it.
const maxFix = 1024

// A request is one pull, as the log and the agent are told of it.
type request struct {
	log            *auditlog.Log
	entry          audit.Entry
	full           string
	sent, received atomic.Int64
}

func newRequest(log *auditlog.Log, reference string) *request {
	return &request{log: log, full: reference, entry: audit.Entry{
		ID: log.NextID(), Time: time.Now(), Method: audit.Pull, Host: reference, Verdict: audit.Allow, Rule: imagesRule,
	}}
}

// name notes the image's full name.
func (r *request) name(full string) {
	registry := imagename.Registry(full)
	host, port := splitRegistry(registry)
	r.full = full
	r.entry.Host = host
	r.entry.Port = cmp.Or(port, egress.HTTPSPort)
	r.entry.Path = strings.TrimPrefix(full, registry)
	r.entry.Image = full
}

// begin logs the pull before anything is sent. What cannot be logged must not be sent.
func (r *request) begin() error {
	open := r.entry
	open.Open = true
	r.log.Write(open)
	return r.log.Err()
}

// end logs how the pull went, and words its error for the agent.
func (r *request) end(err error) error {
	e := &r.entry
	e.Sent = r.sent.Load()
	e.Received = r.received.Load()
	defer func() { r.log.Write(*e) }()
	if err == nil {
		e.Status = http.StatusOK
		return nil
	}
	name := text.Clip(r.full, imagename.MaxLength)
	if d, denied := errors.AsType[*denial](err); denied {
		e.Verdict = audit.Deny
		e.Status = http.StatusForbidden
		e.Rule = d.rule
		e.Reason = d.reason
		e.Fix = d.fix
		return fmt.Errorf("%w: agentspec: this sandbox may not pull %q: %s.\nRetrying will not help. %s", docker.ErrDenied, name, d.reason, d.remedy())
	}
	e.Reason = err.Error()
	if m, ok := errors.AsType[*missing](err); ok {
		e.Status = m.status
		e.Reason = m.reason
		e.Fix = m.fix
		return &missing{reason: fmt.Sprintf("cannot pull %s: %v", name, m)}
	}
	e.Status = http.StatusBadGateway
	// The cause is not wrapped, or a file that the host lacks would pass for an image that the registry lacks.
	return fmt.Errorf("%s is allowed, but the pull failed: %s", name, e.Reason)
}

// A denial is a pull that the spec or a limit does not allow.
type denial struct {
	rule, reason string
	fix          string // This is the line of a spec that would allow it, if there is one.
	advice       string // This stands in where there is no such line.
}

func (d *denial) Error() string { return d.reason }

func (d *denial) remedy() string {
	if d.fix == "" {
		return cmp.Or(d.advice, "Check the name.")
	}
	return "The user can allow it, for the next run, with this in agent.cue:\n  " + d.fix
}

// unlisted denies an image that no pattern matches. CUE does not merge lists, so the fix repeats the patterns.
func unlisted(c *plan.Containers, full string) *denial {
	d := &denial{rule: imagesRule, reason: "no pattern allows this image"}
	if _, err := imagename.ParsePattern(full); err != nil || c == nil {
		return d
	}
	var listed strings.Builder
	for _, pattern := range c.Images {
		listed.WriteString(strconv.Quote(string(pattern)) + ", ")
	}
	d.fix = fmt.Sprintf("containers: images: [%s%q]", &listed, full)
	if len(d.fix) > maxFix {
		d.fix = fmt.Sprintf("containers: images: [..., %q]", full)
	}
	return d
}

// A missing is an image that the registry lacks, or will not show.
type missing struct {
	status      int
	reason, fix string
}

func (m *missing) Is(target error) bool { return target == fs.ErrNotExist }

func (m *missing) Error() string {
	if m.fix == "" {
		return m.reason
	}
	return m.reason + "; the user can allow logins with  " + m.fix
}

// explain words a registry's refusal. Its own text is left out, since that could repeat the login that it was sent.
func explain(err error, login pins.Login) error {
	switch status := image.Status(err); {
	case status == 0:
		return err
	case status == http.StatusNotFound:
		return &missing{status: status, reason: "manifest unknown: the registry has no such image or version"}
	case status != http.StatusUnauthorized && status != http.StatusForbidden:
		return fmt.Errorf("the registry answered %d %s", status, http.StatusText(status))
	case login == pins.LoggedIn:
		return &missing{status: status, reason: "pull access denied: the repository does not exist, or needs a  docker login  outside the sandbox"}
	default:
		return &missing{status: status, reason: "pull access denied: the repository does not exist or is private", fix: "containers: login: true"}
	}
}
