package mcp

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentspec/agentspec/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

type client struct {
	*sdk.ClientSession
	t *testing.T
}

// A reply has the fields of all the tools' replies.
type reply struct {
	Run, State, Answer, Text, Patch, Output string
	Exit                                    *int
	TimedOut, More                          bool
	Next, Checkpoint, Omitted, Denials      int
	Runs                                    []reply
	Lines                                   []string
}

func newProject(t *testing.T, runtime string) *testenv.Project {
	t.Parallel()
	image := testenv.NewRegistry(t).Push(t, "busybox:1", testenv.Image(t, v1.Config{}, testenv.Busybox(t)))
	p := testenv.NewProject(t, testenv.Named(runtime), image)
	p.Spec(`targets: ["` + string(p.Runtime.Target) + `"]`)
	return p
}

func connect(t *testing.T, p *testenv.Project, flags ...string) client {
	server := &sdk.CommandTransport{Command: p.Command("agentspec", append([]string{"mcp"}, flags...)...)}
	session, err := sdk.NewClient(&sdk.Implementation{Name: "test"}, nil).Connect(t.Context(), server, nil)
	testenv.Check(t, err)
	t.Cleanup(func() { session.Close() })
	return client{session, t}
}

func (c client) try(tool, arguments string) (text string, failed bool) {
	c.t.Helper()
	result, err := c.CallTool(c.t.Context(), &sdk.CallToolParams{Name: tool, Arguments: json.RawMessage(arguments)})
	if err != nil {
		return err.Error(), true
	}
	text = result.Content[0].(*sdk.TextContent).Text
	if len(text) > 48<<10 {
		c.t.Errorf("%s replies with %d bytes", tool, len(text))
	}
	return text, result.IsError
}

func (c client) call(tool, arguments string) (r reply) {
	c.t.Helper()
	text, failed := c.try(tool, arguments)
	if failed {
		c.t.Fatalf("%s %s: %s", tool, arguments, text)
	}
	testenv.Check(c.t, json.Unmarshal([]byte(text), &r))
	return r
}

func (c client) refuses(tool, arguments, why string) {
	c.t.Helper()
	if text, failed := c.try(tool, arguments); !failed || !strings.Contains(text, why) {
		c.t.Errorf("%s %s gives %s, want a refusal with %q", tool, arguments, text, why)
	}
}

// pages calls a tool until it has no more.
func (c client) pages(tool, run string) (all reply) {
	c.t.Helper()
	for page := (reply{More: true}); page.More; {
		arguments, _ := json.Marshal(struct {
			Run        string `json:"run"`
			Offset     int    `json:"offset"`
			Checkpoint int    `json:"checkpoint,omitempty"`
		}{run, page.Next, page.Checkpoint})
		page = c.call(tool, string(arguments))
		all.Text += page.Text + page.Patch
		all.Lines = append(all.Lines, page.Lines...)
	}
	return all
}

func TestHandingWorkToASandbox(t *testing.T) {
	for i, runtime := range []string{"runc", "gvisor"} {
		if testenv.Dealt(i, 2) {
			t.Run(runtime, func(t *testing.T) { handWork(t, newProject(t, runtime)) })
		}
	}
}

func handWork(t *testing.T, p *testenv.Project) {
	before := testenv.Tree(t, p.Dir)
	c := connect(t, p, "--jobs", "2")
	c.call("start", `{"name": "big", "command": ["sh", "-c",
		"yes é€ | head -n 20000 | tee file; for n in $(seq 200); do wget -q http://denied.test/$n 2>/dev/null; done; exit 3"]}`)
	if r := c.call("wait", `{"run": "big"}`); r.State != "unapplied" || *r.Exit != 3 || r.Denials != 200 {
		t.Errorf("it ended as %+v", r)
	}
	if got := c.pages("output", "big").Text; got != strings.Repeat("é€\n", 20000) {
		t.Errorf("the pages of its output have %d bytes", len(got))
	}
	if got := c.pages("diff", "big").Text; got != p.Agentspec("diff", "big").OK().Stdout {
		t.Errorf("the pages of its patch have %d bytes", len(got))
	}
	if got := c.pages("log", "big").Lines; len(got) != 200 || !strings.Contains(got[199], "denied.test:80/200") {
		t.Errorf("the pages of its log have %d lines", len(got))
	}

	c.call("fork", `{"run": "big", "name": "idle", "command": ["sleep", "600"]}`)
	if r := c.call("exec", `{"run": "idle", "command": ["sh", "-c", "cat; cat file >&2; echo end >&2; exit 4"]}`); *r.Exit != 4 ||
		r.Omitted+len(r.Output) < 120000 || !strings.Contains(r.Output, "end\n") {
		t.Errorf("exec exits %d, and omits %d bytes", *r.Exit, r.Omitted)
	}
	if !c.call("exec", `{"run": "idle", "command": ["sleep", "600"], "timeoutSeconds": 1}`).TimedOut {
		t.Error("exec has not timed out")
	}
	if r := c.call("wait", `{"run": "idle", "timeoutSeconds": 1}`); !r.TimedOut || r.State != "running" {
		t.Errorf("the wait ends with %+v", r)
	}

	// The client's diff is not the user's, so their apply writes only what they saw.
	p.Agentspec("diff", "idle", "--stat").OK()
	c.call("exec", `{"run": "idle", "command": ["touch", "unseen"]}`)
	if got := c.call("diff", `{"run": "idle", "paths": ["unseen"]}`).Patch; !strings.Contains(got, "b/unseen") {
		t.Errorf("the patch is %q", got)
	}
	p.Agentspec("apply", "idle", "--dry-run").OK().Omits("unseen")

	c.call("start", `{"name": "left", "command": ["sh", "-c", "touch kept; exec sleep 600"]}`)
	c.refuses("start", `{"command": ["true"]}`, "2 runs are going on")
	c.refuses("discard", `{"run": "idle"}`, "stop it first")
	c.call("stop", `{"run": "idle"}`)
	c.call("discard", `{"run": "idle"}`)
	if runs := c.call("list", `{}`).Runs; len(runs) != 2 || runs[0].Run != "left" {
		t.Errorf("the list is %+v", runs)
	}
	testenv.Check(t, c.Close())
	p.Agentspec("ls").OK().Omits("running")
	p.Agentspec("diff", "left", "--name-only").OK().Prints("kept\n")
	if after := testenv.Tree(t, p.Dir); len(after) != len(before) {
		t.Errorf("the work tree now has %v", after)
	}
}

func TestOnlyTheUserApproves(t *testing.T) {
	p := newProject(t, "runc")
	spec := p.Read("agent.cue") + "egress: hosts: \"a.test\": {}\n"
	p.Write("agent.cue", spec)
	c := connect(t, p)
	const start = `{"command": ["true"]}`
	c.refuses("start", start, "has not approved")
	p.Agentspec("trust").OK()
	c.call("wait", `{"run": "`+c.call("start", start).Run+`"}`)
	c.refuses("start", `{"command": ["true"], "allow": ["b.test"]}`, "allow")
	c.refuses("start", `{}`, "either a prompt or a command")

	p.Write("agent.cue", spec+"sudo: true\n")
	c.refuses("start", start, "has not approved")
	c.refuses("fork", `{"run": "1", "command": ["true"]}`, "has not approved")
	p.Write("agent.cue", spec)
	testenv.WriteFile(t, p.Root+"/policy.cue", `denyHosts: ["a.test"]`)
	connect(t, p, "--policy", p.Root+"/policy.cue").refuses("start", start, "policy")
	p.Agentspec("trust", "--revoke").OK()
	c.refuses("start", start, "has not approved")
}

func TestOtherRunsAreOutOfReach(t *testing.T) {
	p := newProject(t, "runc")
	c := connect(t, p)
	c.call("start", `{"name": "theirs", "command": ["true"]}`)
	c.call("wait", `{"run": "theirs"}`)
	p.Agentspec("discard", "theirs").OK()
	p.Agentspec("run", "--name", "theirs", "--", "touch", "private").OK()

	tools, err := c.ListTools(t.Context(), nil)
	testenv.Check(t, err)
	for _, tool := range tools.Tools {
		command := ""
		if tool.Name == "exec" || tool.Name == "fork" {
			command = `, "command": ["true"]`
		}
		if !slices.Contains([]string{"start", "list"}, tool.Name) {
			c.refuses(tool.Name, `{"run": "theirs"`+command+`}`, "has no run")
			c.refuses(tool.Name, `{"run": ""`+command+`}`, "has no run")
		}
	}
	if runs := c.call("list", `{}`).Runs; len(runs) != 0 || len(tools.Tools) != 10 {
		t.Errorf("there are %d tools, and the list is %+v", len(tools.Tools), runs)
	}
	if got := connect(t, p, "--all-runs").call("diff", `{"run": "theirs"}`).Patch; !strings.Contains(got, "private") {
		t.Errorf("with --all-runs, the patch is %q", got)
	}
}
