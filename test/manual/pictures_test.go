package manual

import (
	"fmt"
	"html"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"

	"github.com/agentspec/agentspec/test/testenv"
)

func savePicture(t *testing.T, name, svg string) {
	testenv.Check(t, os.WriteFile(filepath.Join(testenv.Top(), name), []byte(svg), 0o644))
}

const commentPicture = `<svg xmlns="http://www.w3.org/2000/svg" width="860" height="260">
<rect width="859" height="259" x="0.5" y="0.5" rx="6" fill="#fff" stroke="#d0d7de"/>
<foreignObject x="16" y="0" width="828" height="260"><div xmlns="http://www.w3.org/1999/xhtml">
<style>div {font: 14px/1.5 sans-serif; color: #1f2328} table {border-collapse: collapse} td, th {border: 1px solid #d0d7de; padding: 5px 12px}
code {font-size: 12px; background: #eff1f3; border-radius: 4px; padding: 2px 4px}</style>
%s</div></foreignObject>
</svg>
`

func TestThePictureOfAReview(t *testing.T) {
	t.Parallel()
	p := reader(t)
	p.Spec(`agent: "claude", egress: presets: ["pypi"]`)
	p.Sh("git commit -qam agent")
	p.Write("agent.cue", `image: "host"
agent: "claude"
secrets: GITHUB_TOKEN: broker: hosts: ["api.github.com"]
egress: hosts: "api.github.com": requests: ["POST /repos/acme/**"]
`)
	comment := p.Agentspec("review", "main", "--format", "markdown").Exits(3).Stdout
	comment, _, _ = strings.Cut(comment, "<details>") // That part is folded.
	var body strings.Builder
	testenv.Check(t, goldmark.New(goldmark.WithExtensions(extension.Table)).Convert([]byte(comment), &body))
	picture := fmt.Sprintf(commentPicture, body.String())
	if *update {
		savePicture(t, "docs/review.svg", picture)
	} else if read(t, "docs/review.svg") != picture {
		t.Error("docs/review.svg is stale; draw it with  make pictures")
	}
}

// The picture has times in it, so it is only drawn, and not compared. Scripts report in the place of agents.
func TestThePictureOfTop(t *testing.T) {
	if !*update {
		t.Skip("make pictures draws it")
	}
	const columns, lines = 100, 19
	p := reader(t)
	p.Write("login.go", "package shop\n\nconst sessionHours = 1\n")
	p.Sh("git add -A; git commit -qm login; mv ../repo ../shop; ln -s shop ../repo")
	for name, script := range map[string]string{
		"auth":   `sed -i s/1/8/ login.go; /.agentspec/guest report waiting 'Should the old sessions stay valid?'`,
		"paging": `touch page.go page_test.go; /.agentspec/guest report working --prompt 'Add paging'; /.agentspec/guest report working 'Bash: go test ./...'`,
		"docs":   `curl -s http://docs.example.org/; /.agentspec/guest report working --prompt 'Update the guide'`,
	} {
		p.Agentspec("run", "-d", "--name", name, "--", "sh", "-c", script+"; exec sleep 600").OK()
		t.Cleanup(func() { p.Agentspec("stop", name) })
	}
	tmux := "tmux -u -f /dev/null -S " + p.Root + "/tmux "
	p.Sh(fmt.Sprintf("sleep 5; agentspec diff paging; agentspec diff auth; "+tmux+"new-session -d -x %d -y %d 'NO_COLOR=1 agentspec top'", columns, lines))
	t.Cleanup(func() { p.Sh(tmux + "kill-server") })
	var screen string
	if !testenv.Eventually(func() bool {
		screen = p.Sh(tmux + "capture-pane -p")
		return strings.Contains(screen, "+const sessionHours = 8")
	}) {
		t.Fatalf("top shows:\n%s", screen)
	}
	savePicture(t, "docs/top.svg", terminalPicture(strings.ReplaceAll(screen, p.Root, "~/src"), columns, lines))
}

func terminalPicture(screen string, columns, lines int) string {
	const cellWidth, cellHeight, margin = 8.4, 19, 12
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%.0f" height="%d" font-family="monospace" font-size="14">`+"\n",
		float64(columns)*cellWidth+2*margin, lines*cellHeight+2*margin)
	svg.WriteString(`<rect width="100%" height="100%" rx="6" fill="#0d1117"/>` + "\n")
	for i, line := range strings.Split(strings.TrimRight(screen, "\n"), "\n") {
		fmt.Fprintf(&svg, `<text x="%d" y="%d" fill="#e6edf3" xml:space="preserve">%s</text>`+"\n", margin, margin+14+i*cellHeight, html.EscapeString(line))
	}
	return svg.String() + "</svg>\n"
}
