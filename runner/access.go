package runner

import (
	"context"
	"time"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/runner/audit"
	"github.com/agentspec/agentspec/runner/internal/answers"
	"github.com/agentspec/agentspec/runner/internal/live"
)

// A Held is a denied request that waits for the user, with its repeats. Its texts come from the sandbox, with secrets masked.
// To say yes, give its Grant or its host to AllowRun of package project's Workspace. To say no, call [Run.Refuse].
type Held struct {
	ID     int       `json:"id"`             // among those of this start of the run
	Method string    `json:"method"`         // as in [audit.Entry]
	Host   string    `json:"host"`           // in lower case
	Port   uint16    `json:"port"`           // never 0
	Path   string    `json:"path,omitempty"` // empty for a connection
	Grant  string    `json:"grant"`          // the least that would let it pass: a URL to read, or HOST[:PORT]
	Count  int       `json:"count"`          // how often it has been made
	Until  time.Time `json:"until"`          // when it is denied without an answer
}

func heldOf(stored []answers.Held) (list []Held) {
	for _, h := range stored {
		list = append(list, Held(h))
	}
	return list
}

// Terms say how a job's spec was read, so that a later grant to its run can be judged in the same way.
type Terms struct {
	Revision string   // that has the spec; empty for the work tree
	NoSpec   bool     // there was none
	Policies []string // real paths, besides the system's
}

// Terms returns the real path of the run's spec, and the terms of its last start.
func (run *Run) Terms() (spec string, terms Terms) {
	return string(run.stored.Spec), Terms(run.stored.Terms)
}

// Allow gives the run's agent rules that the caller has judged and the user has approved. grant is what they
// stand for, as one of the Hosts of [Run.OneOff], where it is kept. It is empty for rules that the next start finds in the spec.
func (run *Run) Allow(ctx context.Context, grant string, rules egress.Rules) error {
	if grant == "" {
		return run.stored.AddRules(run.logged(ctx), rules)
	}
	return run.stored.Grant(run.logged(ctx), grant, rules)
}

// Deny takes hosts from all of the run's sandboxes, whatever its spec allows, also for its resumes and forks.
// It cuts the open connections to them and refuses their held requests. Only a later grant to this run alone gives any back.
func (run *Run) Deny(ctx context.Context, hosts egress.Pattern) error {
	hosts, err := egress.ParsePattern(string(hosts))
	if err != nil {
		return err
	}
	return live.Deny(run.logged(ctx), run.stored, hosts)
}

// Refuse says no to one held request, by its ID, and takes nothing back. It fails if that is no longer held.
func (run *Run) Refuse(ctx context.Context, id int) error {
	return publicError(live.Refuse(run.logged(ctx), run.stored, id))
}

// Allows reports whether an entry was denied for want of a rule that the run has been given since.
func (run *Run) Allows(e audit.Entry) bool {
	if e.Grant == "" {
		return false
	}
	rules, _, err := run.stored.RulesFor(egress.Host(e.Host))
	return err == nil && !e.Specific && answers.Pass(rules, e.Port, e.Method, e.Path)
}

// TookBack reports whether [Run.Deny] keeps the run from all the hosts of a pattern, whatever its spec allows.
func (run *Run) TookBack(hosts egress.Pattern) bool {
	_, denied, err := run.stored.RulesFor(egress.Host(hosts))
	return err == nil && denied
}
