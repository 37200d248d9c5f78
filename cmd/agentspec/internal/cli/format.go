package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/pflag"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/annotate"
	"github.com/agentspec/agentspec/internal/base/text"
)

// A format is a value of --format.
type format string

const (
	textFormat     format = "text"
	jsonFormat     format = "json"
	markdownFormat format = "markdown"
	githubFormat   format = "github"
)

// checkFormat refuses a format that is not among those of a command.
func checkFormat(chosen format, formats ...format) error {
	if !slices.Contains(formats, chosen) {
		return usagef("the formats are "+text.Join(formats, "and"), "unknown format %q", chosen)
	}
	return nil
}

// withJSON declares --json, which overrides --format, and returns act with that format in its invocation.
func withJSON(flags *pflag.FlagSet, usage string, act action) action {
	asJSON := flags.Bool("json", false, usage)
	return func(ctx context.Context, in invocation) error {
		if *asJSON {
			in.format = jsonFormat
		}
		return act(ctx, in)
	}
}

// withFormat declares --format, and returns act with its diagnostics and errors in that format.
func withFormat(flags *pflag.FlagSet, act action, formats ...format) action {
	chosen := flags.String("format", string(textFormat), "print in format `F`: "+text.Join(formats, "or"))
	return func(ctx context.Context, in invocation) error {
		in.format = format(*chosen)
		if err := checkFormat(in.format, formats...); err != nil {
			return err
		}
		err := act(ctx, in)
		_, isStatus := errors.AsType[exitStatus](err)
		_, isUsage := errors.AsType[usageError](err)
		if err == nil || isStatus || isUsage || in.format != githubFormat {
			return err
		}
		if diags, ok := errors.AsType[diag.List](err); ok {
			in.show(diags)
			return exitStatus(exitFinding)
		}
		a := annotate.Annotation{Level: annotate.Error, Title: "agentspec", Lines: []string{err.Error()}}
		if advised, ok := errors.AsType[*advice.Error](err); ok {
			a.Lines = slices.Concat(a.Lines, advised.Details, []string{"hint: " + hintOf(advised)})
		}
		fmt.Println(a)
		return exitStatus(exitFinding)
	}
}

// show prints diagnostics in the format that the user chose.
func (in invocation) show(diags diag.List) {
	if in.format != githubFormat {
		showDiagnostics(diags)
		return
	}
	for _, d := range diags.Sorted() {
		fmt.Println(annotate.Diagnostic(d))
	}
}
