package edit

import (
	"strings"
	"testing"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/internal/spec"
	"github.com/agentspec/agentspec/test/testenv"
)

func TestWithoutKeepsTheRest(t *testing.T) {
	const host = `egress.hosts."a.test"`
	for _, c := range []struct {
		field      diag.Field
		text, want string
	}{
		{host, "// Why.\negress: hosts: \"a.test\": {}\nsudo: true\n", "// Why.\nsudo: true\n"},
		{host, "egress: hosts: {\n\t\"a.test\": {} // Why.\n\t\"b.test\": {}\n}\n", "egress: hosts: {\n\t// Why.\n\t\"b.test\": {}\n}\n"},
		{host, "egress: hosts: {\n\t\"a.test\": {\n\t\t// Within.\n\t\tports: [80]\n\t}\n}\n", "egress: hosts: {\n\t// Within.\n}\n"},
		{host, `egress: hosts: {"a.test": {}, "b.test": {}}`, `egress: hosts: {"b.test": {}}`},
		{host, `egress: hosts: {"b.test": {}, "a.test": ports: [80]}`, `egress: hosts: {"b.test": {}}`},
		{"egress.presets[1]", `egress: presets: ["pypi", "crates", "maven"] // Why.`, `egress: presets: ["pypi", "maven"] // Why.`},
		{"egress.presets[1]", "egress: presets: [\n\t\"pypi\",\n\t\"crates\",\n]\n", "egress: presets: [\n\t\"pypi\",\n]\n"},
		{"egress.presets[0]", "egress: presets: [\"pypi\"]\n", ""},
	} {
		const start = "image: \"host\"\n"
		s, diags, err := spec.Compile(t.Context(), "agent.cue", []byte(start+c.text))
		testenv.Check(t, err)
		testenv.Check(t, diags.Err())
		if got := strings.Join(Without(s.Plan.Source, c.field), "\n"); got != start+c.want {
			t.Errorf("without %s,\n%s\nbecomes\n%s", c.field, c.text, got)
		}
	}
}
