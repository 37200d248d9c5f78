package note

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/test/testenv"
)

func TestTextHasWhatThePlanGrants(t *testing.T) {
	service := func(role plan.Role) *artifact.Artifact { return &artifact.Artifact{Run: artifact.Run{Service: &role}} }
	a := &artifact.Artifact{
		Run: artifact.Run{
			Sudo:       true,
			Workspace:  plan.Workspace{History: true, Branches: []string{"main"}},
			Containers: &plan.Containers{Max: 4, Images: []plan.ImagePattern{"docker.io/library/redis:*"}},
			Processes:  []plan.Process{{Name: "web"}},
			Secrets:    []plan.Secret{{Name: "AWS", Cloud: plan.AWS, Services: []string{"s3"}, Regions: []string{"eu-west-1"}}},
			Egress: egress.Rules{
				{Host: "docs.test", Ports: []uint16{443}, Requests: []egress.Request{"GET /@a`b\n"}},
				{Host: "model.test", Ports: []uint16{443}, Preset: egress.AgentPreset + "acme"},
			},
		},
		Services: []*artifact.Artifact{service(plan.Role{Name: "db", Ports: []uint16{5432}}), service(plan.Role{Name: "seed", Once: true})},
	}
	got := Text(a, "", "fix")
	for _, want := range []string{
		"`sudo` works", "current branch, and of `main`", "up to 4 containers, of these images only: `docker.io/library/redis:*`",
		"Service `db` is up, at `db:5432`", "Service `seed` has run", "`web`", "`docs.test`, port 443, only `` GET /@a`b\\n ``\n",
		"`agentspec allow --run fix HOST`", "logged in, for `s3` in `eu-west-1`",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in:\n%s", want, got)
		}
	}
	for i := range 2000 {
		a.Run.Egress = append(a.Run.Egress, egress.Rule{Host: egress.Pattern(fmt.Sprint("h", i, ".test")), Ports: []uint16{443}})
	}
	if got := Text(a, "", "fix"); len(got) > 3000 || !strings.Contains(got, "and 1971 more") {
		t.Errorf("many hosts give:\n%s", got)
	}
}

func newHome(t *testing.T, files map[string]string) *os.Root {
	dir := t.TempDir()
	for name, content := range files {
		testenv.WriteFile(t, filepath.Join(dir, name), content)
	}
	root, err := os.OpenRoot(dir)
	testenv.Check(t, err)
	t.Cleanup(func() { root.Close() })
	return root
}

func TestWriteKeepsTheUsersText(t *testing.T) {
	type files = map[string]string
	mounted := filepath.Join(newHome(t, files{"mine": "mounted"}).Name(), "mine")
	const note = beginMark + "note\n" + endMark
	const old = beginMark + "old\n" + endMark
	for name, c := range map[string]struct {
		top, lower, covered files
		onlyLast            bool
		want                files // nil for no note
	}{
		"empty":               {want: files{"d/a": note}},
		"the image's text":    {top: files{"d/a": "mine"}, want: files{"d/a": "mine\n" + note}},
		"an overlay":          {lower: files{"d/a": "mine\n"}, want: files{"d/a": "mine\n" + note}},
		"resumed":             {top: files{"d/a": "1\n" + old + "2\n", "b": old}, want: files{"d/a": "1\n2\n" + note}},
		"a mounted folder":    {covered: files{"d": "/elsewhere"}, want: files{"b": note}},
		"a mounted file":      {covered: files{"d/a": mounted}, want: files{"b": note}},
		"all covered":         {covered: files{"d": "", "b": mounted}},
		"it would be hidden":  {covered: files{"d/a": mounted}, onlyLast: true, want: files{"b": beginMark + "mounted\nnote\n" + endMark}},
		"no longer mounted":   {top: files{"b": beginMark + "mounted\nold\n" + endMark}, onlyLast: true, want: files{"d/a": note}},
		"the last has text":   {top: files{"b": "mine\n"}, onlyLast: true, want: files{"b": "mine\n" + note}},
		"the last is a mount": {covered: files{"b": mounted}, onlyLast: true},
		"it cannot be copied": {covered: files{"d": "/elsewhere"}, onlyLast: true},
	} {
		t.Run(name, func(t *testing.T) {
			h := Home{Top: newHome(t, c.top), Lower: newHome(t, c.lower), Covered: c.covered}
			err := h.Write(plan.AgentNote{Files: []string{"d/a", "b"}, OnlyLast: c.onlyLast}, "note\n")
			if (err != nil) != (c.want == nil) {
				t.Errorf("the error is %v", err)
			}
			for _, name := range []string{"d/a", "b"} {
				if got, _ := h.Top.ReadFile(name); string(got) != c.want[name] {
					t.Errorf("%s has %q, want %q", name, got, c.want[name])
				}
			}
		})
	}
}

func TestWriteStaysInTheHome(t *testing.T) {
	outside := newHome(t, map[string]string{"file": "private"})
	secret := filepath.Join(outside.Name(), "file")
	h := Home{Top: newHome(t, map[string]string{"large": strings.Repeat("x", maxFile+1)})}
	testenv.Check(t, h.Top.Symlink(outside.Name(), "folder"))
	testenv.Check(t, h.Top.Symlink(secret, "link"))
	testenv.Check(t, syscall.Mkfifo(filepath.Join(h.Top.Name(), "pipe"), 0o600))
	if err := h.Write(plan.AgentNote{Files: []string{"folder/file", "folder/new", "link", "pipe", "large"}}, "note\n"); err == nil {
		t.Error("the note was written")
	}
	testenv.Check(t, os.Link(secret, filepath.Join(h.Top.Name(), "shared")))
	testenv.Check(t, h.Write(plan.AgentNote{Files: []string{"shared"}}, "note\n"))
	entries, _ := os.ReadDir(outside.Name())
	if got, _ := outside.ReadFile("file"); string(got) != "private" || len(entries) != 1 {
		t.Errorf("outside there are %v, and the file has %q", entries, got)
	}
}
