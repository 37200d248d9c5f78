// Package suggest changes the text of a spec to fit what its runs have asked for. Begin with [Allow] or [DropUnused].
//
// What a run has asked for is hostile. It reaches the text only as a parsed host, request or image, and never as a wildcard
// of its own choosing. Each change must compile and pass the caller's check, or it is left out.
package suggest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/internal/spec"
)

// maxChanges bounds the work, since each change is compiled.
const maxChanges = 100

// An Attempt is one thing that a sandbox has asked for. The type of that name in package compiler describes the fields.
type Attempt struct {
	Owner   diag.Field
	Host    string
	Port    uint16
	Method  string
	Path    string
	Image   string
	Secrets []string
}

// A Result is a spec's new lines, with a sentence for each change and for each that is left out.
type Result struct {
	Lines   []string
	Changes []string
	LeftOut []string
}

// A Check says what is wrong with a changed spec, if anything is.
type Check func(*spec.Spec) error

// A draft is a spec that is changed step by step.
type draft struct {
	spec   *spec.Spec
	check  Check
	tried  int
	result Result
}

var errNotSpelledOut = errors.New("the spec does not spell that field out, so edit it by hand")

// change runs steps, which may call [draft.set], and takes them back if they or the check fail.
func (d *draft) change(ctx context.Context, what string, steps func() error) (made bool) {
	d.tried++
	if d.tried == maxChanges+1 {
		d.result.LeftOut = append(d.result.LeftOut, fmt.Sprintf("all after the first %d changes; apply these, and ask again", maxChanges))
	}
	if d.tried > maxChanges || ctx.Err() != nil {
		return false
	}
	before := d.spec
	err := steps()
	if err == nil {
		err = d.check(d.spec)
	}
	if err != nil {
		d.spec = before
		d.leaveOut(what, err)
		return false
	}
	d.result.Changes = append(d.result.Changes, what)
	return true
}

func (d *draft) leaveOut(what string, why error) {
	reason := why.Error()
	if diags, ok := errors.AsType[diag.List](why); ok {
		reason = diags[slices.IndexFunc(diags, func(d diag.Diagnostic) bool { return d.Severity == diag.Error })].Message
	}
	d.result.LeftOut = append(d.result.LeftOut, what+": "+reason)
}

// set makes some lines the spec's, if they compile.
func (d *draft) set(ctx context.Context, lines []string) error {
	if lines == nil {
		return errNotSpelledOut
	}
	after, diags, err := spec.Compile(ctx, d.spec.Plan.Source.File, []byte(strings.Join(lines, "\n")))
	if err != nil {
		return err
	}
	if after.Plan == nil {
		return diags
	}
	d.spec = after
	return nil
}

func (d *draft) finish(ctx context.Context) (Result, error) {
	d.result.Lines = d.spec.Plan.Source.Lines
	return d.result, context.Cause(ctx)
}

// ownerName words the sandbox or the phase that a field of the spec describes.
func ownerName(owner diag.Field) string {
	if owner == "" {
		return "the agent"
	}
	return strings.Replace(string(owner), "services.", "service ", 1)
}
