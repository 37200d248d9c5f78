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

var reviewCommand = command{
	name:        "review",
	arguments:   "BASE [--format text|markdown|json|github]",
	summary:     "Say how the agent's access differs from that at a git revision",
	example:     "agentspec review origin/main",
	maxArgs:     1,
	takesPolicy: true,
	define: func(flags *pflag.FlagSet) action {
		act := withJSON(flags, "the same as --format json", review)
		return withFormat(flags, act, textFormat, markdownFormat, jsonFormat, githubFormat)
	},
}

func review(ctx context.Context, in invocation) error {
	base := in.argument()
	if base == "" {
		return usagef("for example:  agentspec review origin/main", "review needs the revision to compare with")
	}
	path := in.specFile
	if path == "" {
		found, err := project.FindForReview(ctx, ".", base)
		if err != nil {
			return err
		}
		path = relative(found)
	}
	report, err := project.Review(ctx, path, base, in.options())
	if err != nil {
		return err
	}
	if err := printReport(report, in.format); err != nil {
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

func printReport(report *project.Report, f format) (err error) {
	switch f {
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
		_, err = fmt.Print(report.Text(bool(palette(os.Stdout))))
	}
	notify(report.Verdict())
	return err
}
