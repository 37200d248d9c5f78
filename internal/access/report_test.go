package access

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/renderer/html"

	"github.com/agentspec/agentspec/internal/access/reach"
	"github.com/agentspec/agentspec/internal/base/text"
)

var hostile = []string{
	"@evil", "`@evil`", "`` @evil", "evil`", "a|@evil|b", `a\|@evil`, `evil\`, "\n# evil\n::error::evil", "\r::evil", "</code><img src=evil>", "[evil](https://evil.test)",
	"-->evil<!--", "#1 :evil:", "\x1b[2Kevil\u202e", "%s%devil%0A", "",
}

func hostileReport(words ...string) Report {
	var findings Findings
	var dangers []Danger
	for _, w := range words {
		at := Place{File: w, Line: 1}
		findings = append(findings, Finding{Change: Widened, Kind: "env", Text: Say("%s is now %s", w, w), Example: &reach.Example{Path: w}, Place: at})
		dangers = append(dangers, Danger{Say("%s and %s", w, w), at})
	}
	return NewReport(words[0], findings, dangers)
}

func FuzzASpecsWordsStayText(f *testing.F) {
	for _, word := range hostile {
		f.Add(word)
	}
	markdown := goldmark.New(goldmark.WithExtensions(extension.GFM), goldmark.WithRendererOptions(html.WithUnsafe()))
	outsideCode := func(r Report) string {
		var page bytes.Buffer
		_ = markdown.Convert([]byte(r.Markdown()), &page) // a buffer takes all
		return regexp.MustCompile(`<code>[^<]*</code>`).ReplaceAllString(page.String(), "CODE")
	}
	f.Fuzz(func(t *testing.T, word string) {
		report := hostileReport(text.Clip(word, 100))
		if got, want := outsideCode(report), outsideCode(hostileReport("plain")); got != want {
			t.Errorf("%q changes the page from\n%s\nto\n%s", word, want, got)
		}
		lines := report.Text(false, true)
		for _, a := range report.Annotations() {
			lines += a.String() + "\n"
		}
		if flat := strings.ReplaceAll(lines, "\n", ""); len(lines)-len(flat) != 5 || text.Escape(flat) != flat {
			t.Errorf("%q breaks the lines:\n%s", word, lines)
		}
	})
}

func TestMarkdownFitsInAComment(t *testing.T) {
	page := hostileReport(slices.Repeat([]string{strings.Repeat("\x01", 1000)}, 500)...).Markdown()
	if len(page) > 65536 || !strings.Contains(page, "500 widened") || !strings.Contains(page, "more** did not fit") {
		t.Errorf("%d bytes, ending in %q", len(page), page[len(page)-100:])
	}
}
