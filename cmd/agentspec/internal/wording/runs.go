// Package wording has the words for runs and their requests that the command line and top share.
package wording

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/runner"
)

// State says what a run is doing and for how long, or else how far it has come.
func State(r runner.Info) string {
	if len(r.Held) > 0 {
		return "asks"
	}
	if r.Activity == "" {
		return string(r.State)
	}
	return fmt.Sprint(r.Activity, " ", roughly(time.Since(r.ActivitySince)))
}

// roughly words a duration in its largest unit.
func roughly(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d >= day:
		return fmt.Sprintf("%dd", d/day)
	case d >= time.Hour:
		return fmt.Sprintf("%dh", d/time.Hour)
	case d >= time.Minute:
		return fmt.Sprintf("%dm", d/time.Minute)
	}
	return fmt.Sprintf("%ds", max(d/time.Second, 0))
}

// Denials counts those of a run, and its held requests.
func Denials(r runner.Info) string {
	switch {
	case len(r.Held) > 0:
		return fmt.Sprintf("%d, %d held", r.Denials, len(r.Held))
	case r.Denials == 0:
		return "-"
	}
	return strconv.Itoa(r.Denials)
}

// Task says what a run is about: what it wants of the user, or else what it was told and how far it has got. It is escaped.
func Task(r runner.Info) string {
	cell := cmp.Or(r.Prompt, r.Message, text.ShellLine(r.Command))
	switch {
	case len(r.Held) > 0:
		cell = r.Held[0].Grant
	case r.Message == "":
	case r.Activity == runner.Waiting:
		cell = r.Message
	case r.Activity == runner.Working && r.Prompt != "":
		cell += " > " + r.Message
	}
	return strings.ReplaceAll(text.Escape(cell), "\t", " ")
}

// Tokens shows in a table what counts towards a budget, with "~" before an estimate.
func Tokens(t runner.Tokens) string {
	switch {
	case t == (runner.Tokens{}):
		return "-"
	case t.Estimated:
		return "~" + text.Rounded(t.Spent())
	}
	return text.Rounded(t.Spent())
}
