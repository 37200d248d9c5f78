package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/agentspec/agentspec/project"

	"github.com/spf13/pflag"

	"github.com/agentspec/agentspec/internal/base/text"
)

type trustFlags struct {
	list, revoke, asJSON, details bool
	agent                         string
}

var trustCommand = command{
	name:        "trust",
	arguments:   "[--agent A] [--spec-from REV] [--details] | --list [--json] | --revoke",
	summary:     "Show what the spec grants, and record your approval",
	example:     "agentspec trust",
	takesPolicy: true,
	define: func(flags *pflag.FlagSet) action {
		var f trustFlags
		flags.BoolVar(&f.list, "list", false, "list what you have approved, in every repository")
		flags.BoolVar(&f.asJSON, "json", false, "print the list as JSON")
		flags.BoolVar(&f.revoke, "revoke", false, "forget all that you have approved for this spec")
		flags.BoolVar(&f.details, "details", false, detailsUsage)
		flags.StringVar(&f.agent, "agent", "", agentUsage)
		return withSpecFrom(flags, func(ctx context.Context, in invocation) error {
			switch {
			case f.list && f.revoke, f.asJSON && !f.list:
				return usagef("usage:  agentspec trust [--list [--json] | --revoke]",
					"--revoke and --list exclude each other, and --json is for --list")
			case f.list:
				return listApprovals(in, f.asJSON)
			case f.revoke:
				return revoke(ctx, in)
			}
			return f.approve(ctx, in)
		})
	},
}

func (f *trustFlags) approve(ctx context.Context, in invocation) error {
	p, err := in.open(ctx)
	if err != nil {
		return err
	}
	trusted, err := p.Trust(ctx, f.agent)
	if err != nil {
		return err
	}
	if len(trusted.Grants) == 0 {
		notifyf("%s grants nothing that needs approval", trusted.Spec)
		return nil
	}
	show := showGrants
	if f.details {
		show = showGrantsInDetail
	}
	notify("approved; the agent may:")
	show(trusted.Grants)
	if len(trusted.New) > 0 {
		notify("new since your last approval:")
		show(trusted.New)
	}
	warnOfDangers(trusted.Dangers)
	return nil
}

func listApprovals(in invocation, asJSON bool) error {
	records, err := project.Records(in.options())
	if asJSON {
		printErr := printJSON(records) // even after an error, print the records that could be read
		return errors.Join(err, printErr)
	}
	if len(records) == 0 && err == nil {
		notify("nothing is approved")
	}
	for _, record := range records {
		for _, a := range record.Approvals {
			fmt.Printf("%s, approved %s\n", text.Name(record.Spec), a.Time.Local().Format("2006-01-02 15:04"))
			for _, g := range a.Grants {
				fmt.Printf("  %-8s %s\n", g.Kind, text.Escape(g.Text))
			}
		}
	}
	return err
}

// revoke does not read the spec, which may be broken or gone.
func revoke(ctx context.Context, in invocation) error {
	in.specFrom = "" // Approvals belong to the spec's place in the work tree.
	path, err := in.specPath(ctx)
	if err != nil {
		return err
	}
	had, err := project.Revoke(ctx, path, in.options())
	if err != nil {
		return err
	}
	if had {
		notifyf("%s is no longer approved; sandboxes that are running keep what they have", path)
	} else {
		notifyf("%s had no approval", path)
	}
	return nil
}
