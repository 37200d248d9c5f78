package project

import (
	"context"
	"path/filepath"
	"slices"
	"time"

	"github.com/agentspec/agentspec/compiler"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/access"
	"github.com/agentspec/agentspec/internal/base/dirs"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/project/internal/trust"
	"github.com/agentspec/agentspec/targets"
)

// Trusted is what [Project.Trust] has approved. With no Grants, the spec needs no approval and nothing was recorded.
type Trusted struct {
	Spec    string
	Grants  []Grant
	New     []Grant // since the last approval, if there was one
	Dangers []string
}

// Trust records approval of all that a run would be given, on whichever target, and asks nobody. Call it only on the user's word.
// agent is as in [Request].
func (p *Project) Trust(ctx context.Context, agent string) (Trusted, error) {
	l, err := p.use(ctx)
	if err != nil {
		return Trusted{}, err
	}
	ctx, end := p.options.begin(ctx, "trust")
	defer end()
	l.options.Trust = true // which lets pinning use a login
	spec, err := l.asItWouldRun(ctx, agent)
	if err != nil {
		return Trusted{}, err
	}
	if err := spec.requirePolicy(ctx, ""); err != nil {
		return Trusted{}, err
	}
	store, now, err := spec.approvals(ctx, nil)
	if err != nil || len(now.Grants) == 0 {
		return Trusted{Spec: l.Plan().Source.File}, err
	}
	_, widened, _ := store.Closest(now) // a damaged record is about to be replaced
	if err := store.Approve(now); err != nil {
		return Trusted{}, err
	}
	return Trusted{l.Plan().Source.File, spec.describe(now.Grants), spec.describeWider(widened), dangersOf(now)}, nil
}

// asItWouldRun pins the spec only if approval depends on the lock: for a preset's hosts, the image that gets a secret
// or has the home, and what takes a login. Any other spec is approved offline.
func (l *loaded) asItWouldRun(ctx context.Context, agent string) (*personal, error) {
	if l.FollowsMirrors() {
		if err := l.pin(ctx, compiler.PinMissing); err != nil {
			return nil, err
		}
		return l.personalizeForAnyTarget(ctx, agent)
	}
	if _, err := l.PinKnown(ctx); err != nil {
		return nil, err
	}
	spec, err := l.personalizeForAnyTarget(ctx, agent)
	if err != nil {
		return nil, err
	}
	asked := spec.Plan()
	if len(asked.AllSecrets())+len(asked.Private) == 0 && !access.DependsOnHome(asked) && !l.MayNeedLogin(ctx, l.fetching(agent)) {
		return spec, nil
	}
	if err := l.pin(ctx, compiler.PinMissing); err != nil {
		l.options.tellf("warning: %v; run will ask about what it pins", err)
	}
	l.mountWarnings = spec.mountWarnings // which have been shown
	return l.personalizeForAnyTarget(ctx, agent)
}

func (l *loaded) personalizeForAnyTarget(ctx context.Context, agent string) (*personal, error) {
	spec, err := l.personalize(ctx, agent, plan.OneOff{})
	if err != nil {
		return nil, err
	}
	onHost := func(t targets.Target) bool { return spec.Plan().ImageFor(t.Name).Kind == plan.HostImage }
	if spec.Plan().Agent != nil && slices.ContainsFunc(targets.All(), onHost) {
		spec.MountAgent()
	}
	return spec, spec.resolveMounts(ctx, compiler.MountsAllowed)
}

// Revoke forgets all approvals of the spec at path, and reports whether it had any. The spec may be broken or gone.
func Revoke(ctx context.Context, path string, o Options) (had bool, err error) {
	ctx, end := o.begin(ctx, "revoke")
	defer end()
	own, err := dirs.Below(o.Root)
	if err != nil {
		return false, err
	}
	store, err := trust.For(ctx, own.State, filepath.Join(fsutil.RealPath(filepath.Dir(path)), filepath.Base(path)))
	if err != nil {
		return false, err
	}
	return store.Revoke()
}

// A Record is the approvals of one spec, the latest first. Its JSON is the form in which they are stored.
type Record struct {
	Spec      string
	Approvals []Approval

	stored trust.Record
}

// An Approval is all the access that was approved at one time.
type Approval struct {
	Time   time.Time
	Grants []Grant
}

// MarshalJSON implements [json.Marshaler].
func (r Record) MarshalJSON() ([]byte, error) { return fsutil.JSON(r.stored) }

// Records lists what the user has approved in every repository. With an error, it still has those that could be read.
func Records(o Options) ([]Record, error) {
	own, err := dirs.Below(o.Root)
	if err != nil {
		return nil, err
	}
	stored, err := trust.List(own.State)
	records := []Record{}
	for _, s := range stored {
		record := Record{Spec: s.Spec, stored: s}
		for _, a := range s.Approvals {
			approval := Approval{Time: a.Time}
			for _, g := range a.Access.Grants {
				approval.Grants = append(approval.Grants, Grant{Kind: g.Kind, Text: g.Text})
			}
			record.Approvals = append(record.Approvals, approval)
		}
		records = append(records, record)
	}
	return records, err
}
