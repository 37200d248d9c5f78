package forge

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/internal/base/text"
)

// push judges the commands of a push, and only then sends anything to the server.
func (c *call) push(w http.ResponseWriter, r *http.Request) error {
	body, size, err := bodyOf(r)
	if err != nil {
		return err
	}
	pack := &countingReader{Reader: bufio.NewReader(body)}
	asked, err := readCommands(pack)
	if err != nil {
		return &Denial{Reason: "the push cannot be judged: " + err.Error()}
	}
	if len(asked.updates) == 0 { // Before a large push, git tries whether it may send one.
		return reply(w, c.service.mediaType("result"), http.NoBody)
	}
	if denial := c.judge(asked); denial != nil {
		report := c.report(asked)
		denial.Tell = func(w http.ResponseWriter) {
			_, _ = io.Copy(io.Discard, r.Body) // git reads no answer before it has sent the whole pack.
			_ = reply(w, c.service.mediaType("result"), io.NopCloser(strings.NewReader(report)))
		}
		return denial
	}
	judged := asked.String()
	if size >= 0 {
		size += int64(len(judged)) - pack.count
	}
	return c.relay(w, io.MultiReader(strings.NewReader(judged), pack), size)
}

type countingReader struct {
	io.Reader
	count int64
}

func (c *countingReader) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	c.count += int64(n)
	return n, err
}

// judge returns nil if every update is allowed.
func (c *call) judge(asked commands) *Denial {
	for _, u := range asked.updates {
		why := c.objection(asked, u)
		if why == "" {
			continue
		}
		denial := &Denial{Reason: fmt.Sprintf("the push to %s is refused: %s", text.Clip(u.ref, 300), why)}
		if branch, isBranch := branchOf(u); isBranch && !u.deletes() && !asked.has("push-options") {
			denial.Fix = fmt.Sprintf("git: %q: push: [%q] // add it to the list, if there is one", c.repository, branch)
		}
		return denial
	}
	return nil
}

func branchOf(u update) (egress.Branches, bool) {
	name, isBranch := strings.CutPrefix(u.ref, "refs/heads/")
	return egress.Branches(name), isBranch && egress.IsBranchName(name)
}

// objection says why an update is not allowed, or returns "".
func (c *call) objection(asked commands, u update) string {
	grants := c.grants.For(c.repository)
	branch, isBranch := branchOf(u)
	switch {
	case asked.has("push-options"): // With one, GitLab merges the branch into another.
		return "this sandbox may send no push options"
	case u.deletes():
		return "this sandbox may delete nothing"
	case !isBranch:
		return "this sandbox may push only branches"
	case !grants.MayPush(branch):
		return "this sandbox may push only to " + text.Clip(text.Join(grants.Branches(), "and"), 500)
	}
	return ""
}

// report refuses every update of a push, in the form in which a server would.
func (c *call) report(asked commands) string {
	status := packet("unpack ok\n")
	for _, u := range asked.updates {
		why := cmp.Or(c.objection(asked, u), "another ref of this push is refused")
		status += packet(fmt.Sprintf("ng %s agentspec: %s\n", text.Clip(u.ref, 4096), why))
	}
	status += flush
	if !asked.has("side-band-64k") {
		return status
	}
	const dataBand = "\x01"
	var banded strings.Builder
	for part := range slices.Chunk([]byte(status), maxPacket-lengthSize-len(dataBand)) {
		banded.WriteString(packet(dataBand + string(part)))
	}
	return banded.String() + flush
}
