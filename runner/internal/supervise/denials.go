package supervise

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/runner/audit"
	"github.com/agentspec/agentspec/runner/internal/answers"
	"github.com/agentspec/agentspec/runner/internal/proxy"
	"github.com/agentspec/agentspec/runner/internal/state"
)

// saveDenialsAfter is how long changes to the figures gather before they are written.
const saveDenialsAfter = 100 * time.Millisecond

// denials counts what a run's proxies deny, and brings the user's answers to them.
type denials struct {
	store *state.Run
	name  string
	start answers.Set // what the run was started with
	since func() state.Added
	desk  *answers.Desk // nil unless the user wants to be asked
	mask  func(string) string

	mu      sync.Mutex
	count   int
	pending *time.Timer // nil if the figures are saved
	closed  bool
	proxies map[*proxy.Proxy]bool
}

// settleAccess notes what the agent can reach at this start. What was taken from the run stays so, also if the
// job does not know of it: it may be a batch's, or have been made just before.
func (r *run) settleAccess() error {
	kept, err := r.record.OneOff()
	if err != nil {
		return err
	}
	rules := r.job.Artifact.Run.Egress
	said := answers.Set{Own: plan.OneOffRules(rules), Denied: r.job.OneOff.Denied}
	for _, hosts := range kept.Denied {
		if !slices.ContainsFunc(said.Denied, func(d egress.Pattern) bool { return d.Covers(hosts) }) {
			said = said.Deny(hosts)
			r.job.OneOff = r.job.OneOff.Deny(hosts)
		}
	}
	r.record.Access = state.Access{Rules: rules, Set: said}
	return nil
}

// openDenials notes in the record, which it does not save, what later grants are judged by.
func (r *run) openDenials(ctx context.Context) error {
	if err := r.settleAccess(); err != nil {
		return err
	}
	r.record.Terms = r.job.Terms
	d := &denials{
		store: &state.Run{Dir: r.record.Dir}, name: r.record.Name, start: r.record.Access.Set, since: r.record.Added(),
		count: r.record.Denials.Count, proxies: map[*proxy.Proxy]bool{},
	}
	r.denials.Store(d)
	entries := r.log(ctx)
	d.mask = func(s string) string { return text.Clip(entries.needles().Folded().MaskString(s), 1024) }
	if r.job.Grantable != nil {
		d.desk = answers.NewDesk(answers.Patience, r.job.Grantable, d.changed)
	}
	r.onClose(d.close)
	return nil
}

// configure gives a proxy the user's answers. A host is taken back from all of a run, and granted to its agent alone.
func (d *denials) configure(config *proxy.Config, forAgent bool) {
	config.Answers = func() answers.Set {
		said := d.start.Then(d.since().Set)
		if !forAgent {
			said.Own = nil
		}
		return said
	}
	config.Added = func() egress.Rules { return nil }
	if forAgent {
		config.Added = func() egress.Rules { return d.since().Rules }
		config.Run = d.name
		config.Desk = d.desk
	}
}

// watch has [denials.cut] reach a proxy until it is forgotten.
func (d *denials) watch(p *proxy.Proxy) (forget func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.proxies[p] = true
	return func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		delete(d.proxies, p)
	}
}

func (d *denials) cut(hosts egress.Pattern) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for p := range d.proxies {
		p.Cut(hosts)
	}
}

func (d *denials) observe(e audit.Entry) {
	if e.Verdict != audit.Deny || e.Open {
		return
	}
	d.mu.Lock()
	d.count++
	d.mu.Unlock()
	d.changed()
}

// changed has the figures saved soon.
func (d *denials) changed() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.pending == nil && !d.closed {
		d.pending = time.AfterFunc(saveDenialsAfter, d.save)
	}
}

func (d *denials) save() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.pending == nil {
		return
	}
	d.pending.Stop()
	d.pending = nil
	figures := state.Denials{Count: d.count}
	if d.desk != nil {
		figures.Held = d.desk.List()
	}
	for i := range figures.Held {
		h := &figures.Held[i]
		for _, s := range []*string{&h.Method, &h.Host, &h.Path, &h.Grant} {
			*s = d.mask(*s)
		}
	}
	_ = d.store.SaveDenials(figures) // The log has each denial, and reports a disk that is full.
}

// close saves the last figures.
func (d *denials) close() {
	d.mu.Lock()
	d.closed = true
	d.mu.Unlock()
	d.save()
}

func (c controlled) Cut(hosts egress.Pattern) {
	if d := c.run.denials.Load(); d != nil {
		d.cut(hosts)
	}
}

func (c controlled) Refuse(id int) bool {
	d := c.run.denials.Load()
	return d != nil && d.desk != nil && d.desk.Refuse(id)
}
