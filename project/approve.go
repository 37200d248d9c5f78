package project

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/access"
	"github.com/agentspec/agentspec/internal/access/grant"
	"github.com/agentspec/agentspec/internal/base/debug"
	"github.com/agentspec/agentspec/internal/secret/login"
	"github.com/agentspec/agentspec/project/internal/trust"
)

// A Question asks the user to approve access.
type Question struct {
	// Spec names the file that asks.
	Spec string
	// NoSpec says that the project has none, so only an answer or [Options.Trust] can approve the grants.
	NoSpec bool
	// Agent is the one that takes the place of the spec's, if any does.
	Agent string
	// More says that the spec has been approved before, and that Grants holds only what is new.
	More   bool
	Grants []Grant
	// Dangers are sentences about grants that are each harmless, and together let data out.
	Dangers []string
}

// A Grant is access that needs approval, in words. They may come from a clone, so escape them for a terminal.
type Grant struct {
	Kind  string // such as "mount", "secret", "egress", "preset" or "agent"
	Text  string
	Where string // the file and line that ask for it, if one does
	Note  string // says where a secret really comes from, if that is not where the spec says

	// Details are the single grants that a preset or an agent stands for.
	Details []string
}

// String returns the grant as one line.
func (g Grant) String() string {
	line := fmt.Sprintf("%-8s %s", g.Kind, g.Text)
	if g.Where != "" {
		line += "  (" + g.Where + ")"
	}
	if g.Note != "" {
		line += "; " + g.Note
	}
	return line
}

// A NotApprovedError is the answer to a [Question] that nobody could be asked.
type NotApprovedError struct{ Question Question }

func (e *NotApprovedError) Error() string {
	return e.Question.Spec + " asks for access that is not among the approved grants"
}

// Unwrap returns a [diag.Failure] that lists the grants.
func (e *NotApprovedError) Unwrap() error {
	failure := &diag.Failure{Err: errors.New(e.Error()), Hint: "approve it with  agentspec trust"}
	for _, g := range e.Question.Grants {
		failure.Details = append(failure.Details, g.String())
	}
	return failure
}

// An Approved is a run that the user has agreed to. It is the only stage that can start one, and can start it any number of times, at once too.
// Each start checks again that the mounts lead where they did, and that the approval has not been revoked.
type Approved struct{ resolved *Resolved }

// Approve returns an error unless the user has approved all of the run's access: before, by [Options.Trust], or now by [Options.Approve].
func (r *Resolved) Approve(ctx context.Context) (*Approved, error) {
	if r.spec == nil {
		return nil, errNotOpened
	}
	ctx, end := r.spec.options.begin(ctx, "approve")
	defer end()
	if err := r.spec.requireApproval(ctx); err != nil {
		return nil, err
	}
	return &Approved{r}, nil
}

// Trust records approval of exactly the access that [Resolved.Grants] lists, and asks nobody. It is
// for a program that got a [NotApprovedError], and has had the user's answer since.
func (r *Resolved) Trust(ctx context.Context) error {
	if r.spec == nil {
		return errNotOpened
	}
	store, now, err := r.spec.approvals(ctx, nil)
	if err != nil {
		return err
	}
	return store.Approve(now)
}

func (p *personal) requireApproval(ctx context.Context) error {
	return p.approveWith(ctx, p.options.ask)
}

// approveWith puts to ask whatever the stored approvals do not cover, and stores its yes.
func (p *personal) approveWith(ctx context.Context, ask func(context.Context, Question) error) error {
	if p.options.Trust || !access.NeedsApproval(p.planToApprove()) {
		debug.Decide(ctx, "ask no approval", "trusted", p.options.Trust)
		return nil
	}
	store, now, err := p.approvals(ctx, nil)
	if err != nil {
		return err
	}
	closest, widened, err := store.Closest(now)
	if err != nil {
		return err
	}
	question := p.question(now, now.Grants)
	if closest != nil {
		debug.Decide(ctx, "compare with the closest approval", "widened", len(widened))
		if len(widened) == 0 {
			return nil
		}
		question.More = true
		question.Grants = p.describeWider(widened)
	}
	if err := ask(ctx, question); err != nil {
		return err
	}
	return store.Approve(now)
}

// approveLogin is [personal.requireApproval] for one fetch with the user's login, which pinning needs before the rest is known.
func (l *loaded) approveLogin(ctx context.Context, private plan.Private, agent string) error {
	debug.Decide(ctx, "a login is needed", "for", private.Name)
	if l.options.Trust {
		return nil
	}
	p := l.asCheckedIn()
	p.agent = agent
	store, now, err := p.approvals(ctx, nil)
	if err != nil {
		return err
	}
	allowed, err := store.Allows(private)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(l.logins, private.Same) {
		l.logins = append(l.logins, private)
	}
	if allowed {
		return nil
	}
	// Approvals never add up, so this one holds the logins before it too.
	logins := now.Ungranted()
	for _, each := range l.logins {
		logins = logins.WithPrivate(each)
	}
	if err := l.options.ask(ctx, p.question(logins, []grant.Grant{grant.OfPrivate(private)})); err != nil {
		return err
	}
	return store.Approve(logins)
}

func (o Options) ask(ctx context.Context, q Question) error {
	if o.Approve == nil {
		return askNobody(ctx, q)
	}
	return o.Approve(ctx, q)
}

func askNobody(_ context.Context, q Question) error { return &NotApprovedError{q} }

// approvals returns the spec's approvals, and its access in the terms in which they are kept.
func (p *personal) approvals(ctx context.Context, unpinned map[diag.Field]string) (trust.Store, access.Summary, error) {
	store, err := trust.For(ctx, p.dirs.State, p.Path())
	if err != nil {
		return trust.Store{}, access.Summary{}, err
	}
	asked := *p.planToApprove()
	asked.Env = p.checkedIn.Env // the user's own variables need no approval, and may not be for showing
	portable := func(path string) string { return store.Portable(p.HostPath(path)) }
	return store, access.Summarize(&asked, access.Facts{Path: portable, Unpinned: unpinned, Strict: p.policy.Strict()}), nil
}

// question asks for some grants, with which the access would be whole.
func (p *personal) question(whole access.Summary, grants []grant.Grant) Question {
	q := Question{Spec: p.Plan().Source.File, Agent: p.agent, Grants: p.describe(grants), Dangers: dangersOf(whole)}
	if p.options.noSpec {
		q.Spec = "your config.cue"
		q.NoSpec = true
	}
	return q
}

func dangersOf(s access.Summary) (sentences []string) {
	for _, d := range s.Dangers() {
		sentences = append(sentences, d.Text.String())
	}
	return sentences
}

func (p *personal) describe(grants []grant.Grant) (list []Grant) {
	for _, line := range grant.Fold(grants) {
		g := Grant{Kind: line.Kind, Text: line.Text, Where: access.PlaceOf(p.planToApprove().Source, line.Field).Where()}
		fields := []diag.Field{line.Field}
		for _, detail := range line.Details {
			g.Details = append(g.Details, detail.Text)
			fields = append(fields, detail.Field)
		}
		g.Note = p.notesOn(fields)
		list = append(list, g)
	}
	return list
}

func (p *personal) describeWider(widened access.Findings) (list []Grant) {
	for _, line := range widened.Folded() {
		g := Grant{Kind: line.Kind, Text: line.Text.String(), Where: line.Where()}
		fields := []diag.Field{line.Field}
		for _, detail := range line.Details {
			g.Details = append(g.Details, detail.Text.String())
			fields = append(fields, detail.Field)
		}
		g.Note = p.notesOn(fields)
		list = append(list, g)
	}
	return list
}

func (p *personal) notesOn(fields []diag.Field) string {
	var notes []string
	for _, f := range fields {
		if note := p.noteOn(f); note != "" && !slices.Contains(notes, note) {
			notes = append(notes, note)
		}
	}
	return strings.Join(notes, "; ")
}

// noteOn says where the secret or the packages at a field really come from, if not from where the spec and its lock say.
func (p *personal) noteOn(f diag.Field) string {
	if p.HasOwnMirror(f) {
		return "this is your own mirror, in place of the lock's"
	}
	for _, s := range p.Plan().AllSecrets() {
		if s.From.File != "" {
			s.From.File = p.HostPath(s.From.File)
		}
		source, found := p.secretSources[s.Name]
		if !found || s.Field != f || source.String() == s.From.String() {
			continue
		}
		if login.In(p.dirs.State).Holds(source) {
			return "your login takes its place"
		}
		return fmt.Sprintf("your config.cue has it read from %v", source)
	}
	return ""
}
