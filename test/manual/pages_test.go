package manual

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func read(t *testing.T, name string) string {
	data, err := os.ReadFile(filepath.Join(testenv.Top(), name))
	testenv.Check(t, err)
	return string(data)
}

func matching(t *testing.T, pattern string) []string {
	names, err := filepath.Glob(filepath.Join(testenv.Top(), pattern))
	testenv.Check(t, err)
	for i := range names {
		names[i] = strings.TrimPrefix(names[i], testenv.Top()+"/")
	}
	return names
}

func pages(t *testing.T) []string { return append(matching(t, "docs/*.md"), "README.md") }

var fenced = regexp.MustCompile("(?ms)^```([^\n]*)\n(.*?)^```$")

// blocks returns a page's fenced blocks of one kind, such as "sh" or "cue policy".
func blocks(t *testing.T, page, kind string) (found []string) {
	for _, m := range fenced.FindAllStringSubmatch(read(t, page), -1) {
		if m[1] == kind {
			found = append(found, m[2])
		}
	}
	return found
}

func TestLinksLeadSomewhere(t *testing.T) {
	link, heading, punctuation := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`), regexp.MustCompile(`(?m)^#+ (.*)`), regexp.MustCompile(`[^\w -]`)
	for _, page := range pages(t) {
		if page != "README.md" && !strings.Contains(read(t, "README.md"), "]("+page+")") {
			t.Errorf("the README does not list %s", page)
		}
		for _, m := range link.FindAllStringSubmatch(fenced.ReplaceAllString(read(t, page), ""), -1) {
			to, found := page, m[2] == ""
			if m[1] != "" {
				to = filepath.Join(filepath.Dir(page), m[1])
			}
			if _, err := os.Stat(filepath.Join(testenv.Top(), to)); err != nil {
				t.Errorf("%s: %v", page, err)
				continue
			}
			if !found {
				for _, h := range heading.FindAllStringSubmatch(read(t, to), -1) {
					found = found || m[2] == strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-")
				}
			}
			if !found {
				t.Errorf("%s: %s has no heading #%s", page, to, m[2])
			}
		}
	}
}
