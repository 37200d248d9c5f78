package cli

import (
	"context"
	"fmt"
	"os"

	"github.com/agentspec/agentspec/project"

	"github.com/spf13/pflag"
)

// exitWidened is review's status when the agent can do something that it could not.
const exitWidened = 3

const detailsUsage = "list what each preset and agent stands for"

type reviewFlags struct{ strict, details bool }

var reviewCommand = command{
	name:        "review",
	arguments:   "BASE [--strict] [--details] [--format text|markdown|json|github]",
	summary:     "Say how the agent's access differs from that at a git revision",
	example:     "agentspec review origin/main",
	maxArgs:     1,
	takesPolicy: true,
	define: func(flags *pflag.FlagSet) action {
		var f reviewFlags
		flags.BoolVar(&f.strict, "strict", false, "also fail for other code or variables while the only secrets are the agent's own")
		flags.BoolVar(&f.details, "details", false, detailsUsage)
		act := withJSON(flags, "the same as --format json", f.review)
		return withFormat(flags, act, textFormat, markdownFormat, jsonFormat, githubFormat)
	},
}

func (f *reviewFlags) review(ctx context.Context, in invocation) error {
	base := in.argument()
	if base == "" {
		return usagef("for example:  agentspec review origin/main", "review needs the revision to compare with")
	}
	report, err := project.Review(ctx, project.Comparison{Base: base, Spec: in.specFile, Strict: f.strict}, in.options())
	if err != nil {
		return err
	}
	if err := f.print(report, in.format); err != nil {
		return err
	}
	if err := report.Violations.Err(); err != nil {
		return err
	}
	if report.Widened {
		return exitStatus(exitWidened)
	}
	return nil
}

func (f *reviewFlags) print(report *project.Report, as format) (err error) {
	switch as {
	case jsonFormat:
		return printJSON(report)
	case markdownFormat:
		_, err = fmt.Print(report.Markdown())
		return err
	case githubFormat:
		for _, line := range report.Annotations() {
			fmt.Println(line)
		}
	default:
		_, err = fmt.Print(report.Text(project.TextStyle{Colour: bool(palette(os.Stdout)), Details: f.details}))
	}
	notify(report.Verdict())
	return err
}
