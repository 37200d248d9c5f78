package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"

	"github.com/agentspec/agentspec/cmd/agentspec/internal/pager"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/runner"
)

// pick asks about each pending change, and narrows sel to those that the user takes. Taking a marked one allows it.
func pick(ctx context.Context, run *runner.Run, sel runner.Selection) (runner.Selection, error) {
	if !isTerminal(os.Stdin) || !isTerminal(os.Stderr) {
		return sel, usagef("name the paths after --", "choosing needs a terminal")
	}
	changes, err := run.Pending(ctx)
	if err != nil {
		return sel, err
	}
	rest := "" // the answer for all that are left
	for i := 0; i < len(changes) && rest != "n"; i++ {
		c := changes[i]
		answer := rest
		if !sel.Selects(c.Path) {
			continue
		}
		if answer == "" || c.Mark != "" {
			line := text.Escape(changeLines(changes[i : i+1])[0])
			answer = ask(ctx, fmt.Sprintf("(%d/%d) %s  Apply? [y,n,d,a,q,?]", i+1, len(changes), line))
		}
		switch answer {
		case "a":
			rest = "y"
			fallthrough
		case "y", "yes":
			sel.Picked = append(sel.Picked, c)
		case "n", "no":
		case "q":
			rest = "n"
		case "d":
			painter := pager.NewPatchWriter(os.Stderr, palette(os.Stderr))
			err = run.PendingPatch(ctx, painter, c.Path)
			painter.Flush()
			i--
		default:
			details(1, "y: yes   n: no   d: show the diff   a: this and the rest, but for marked ones   q: none of the rest")
			i--
		}
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return sel, err
		}
	}
	if sel.Picked == nil {
		notify("nothing was chosen")
		return sel, exitStatus(0)
	}
	return sel, nil
}
