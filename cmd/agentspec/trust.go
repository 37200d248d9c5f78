package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/spf13/pflag"

	"github.com/agentspec/agentspec/internal/access"
	"github.com/agentspec/agentspec/internal/base/dirs"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/specfile"
	"github.com/agentspec/agentspec/internal/trust"
)

type trustFlags struct {
	list, revoke, asJSON bool
	agent                string
}

var trustCommand = command{
	name: "trust", arguments: "[--agent A] [--spec-from REV] | --list [--json] | --revoke",
	summary: "Show what the spec grants, and record your approval",
	example: "agentspec trust",
	bounded: true,
	define: func(flags *pflag.FlagSet) action {
		var f trustFlags
		flags.BoolVar(&f.list, "list", false, "list what you have approved, in every repository")
		flags.BoolVar(&f.asJSON, "json", false, "print the list as JSON")
		flags.BoolVar(&f.revoke, "revoke", false, "forget all that you have approved for this spec")
		flags.StringVar(&f.agent, "agent", "", agentUsage)
		return withSpecFrom(flags, func(ctx context.Context, in invocation) error {
			switch {
			case f.list && f.revoke, f.asJSON && !f.list:
				return usagef("usage:  agentspec trust [--list [--json] | --revoke]", "--revoke and --list exclude each other, and --json is for --list")
			case f.list:
				return listApprovals(f.asJSON)
			case f.revoke:
				return revoke(ctx, in)
			}
			return f.approve(ctx, in)
		})
	},
}

// load returns the project as a run would have it.
func (f *trustFlags) load(ctx context.Context, in invocation) (*project, error) {
	p, err := in.load(ctx, false)
	if err != nil {
		return nil, err
	}
	p.trusted = new(true) // this command is the user's consent
	// What the lock says is approved too: a preset's hosts, the image that gets a secret or has the home, and what takes a login.
	if len(p.Mirrored()) > 0 {
		if err := p.pin(ctx, specfile.PinMissing); err != nil {
			return nil, err
		}
		return p, p.personalizeAll(ctx, f.agent)
	}
	if _, err := p.PinKnown(ctx); err != nil {
		return nil, err
	}
	personal := *p
	if err := personal.personalizeAll(ctx, f.agent); err != nil {
		return nil, err
	}
	pinsMatter := len(personal.Plan.AllSecrets())+len(personal.Plan.Private) > 0 || access.DependsOnHome(personal.Plan) || p.MayNeedLogin(ctx)
	if !pinsMatter {
		return &personal, nil
	}
	if err := p.pin(ctx, specfile.PinMissing); err != nil {
		notifyf("warning: %v; run will ask about what it pins", err)
	}
	return p, p.personalizeAll(ctx, f.agent)
}

func (f *trustFlags) approve(ctx context.Context, in invocation) error {
	p, err := f.load(ctx, in)
	if err != nil {
		return err
	}
	if err := p.requirePolicy(ctx, ""); err != nil {
		return err
	}
	store, now, err := p.approvals(ctx, nil)
	if err != nil {
		return err
	}
	if len(now.Grants) == 0 {
		notifyf("%s grants nothing that needs approval", p.Plan.Source.File)
		return nil
	}
	_, widened, _ := store.Closest(now) // a damaged record is about to be replaced
	if err := store.Approve(now); err != nil {
		return err
	}
	notify("approved; the agent may:")
	details(len(now.Grants), p.describe(now.Grants)...)
	if len(widened) > 0 {
		notify("new since your last approval:")
		details(len(widened), p.describeWider(widened)...)
	}
	warnOfDangers(now)
	return nil
}

func listApprovals(asJSON bool) error {
	d, err := dirs.Find()
	if err != nil {
		return err
	}
	records, err := trust.List(d.State)
	if asJSON {
		printErr := printJSON(records) // those that could be read
		return errors.Join(err, printErr)
	}
	if len(records) == 0 && err == nil {
		notify("nothing is approved")
	}
	for _, record := range records {
		for _, a := range record.Approvals {
			fmt.Printf("%s, approved %s\n", text.Name(record.Spec), a.Time.Local().Format("2006-01-02 15:04"))
			for _, g := range a.Access.Grants {
				fmt.Printf("  %-8s %s\n", g.Kind, text.Escape(g.Text))
			}
		}
	}
	return err
}

// revoke does not read the spec, which may be broken or gone.
func revoke(ctx context.Context, in invocation) error {
	path, err := in.specPath()
	if err != nil {
		return err
	}
	d, err := dirs.Find()
	if err != nil {
		return err
	}
	store, err := trust.For(ctx, d.State, filepath.Join(fsutil.RealPath(filepath.Dir(path)), filepath.Base(path)))
	if err != nil {
		return err
	}
	had, err := store.Revoke()
	if had && err == nil {
		notifyf("%s is no longer approved; sandboxes that are running keep what they have", path)
	} else if err == nil {
		notifyf("%s had no approval", path)
	}
	return err
}
