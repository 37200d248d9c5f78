package apply

import (
	"fmt"
	"maps"
	"strings"
	"testing"
)

func TestNamesThatAreOneOnACaseInsensitiveDisk(t *testing.T) {
	defer func(was func(string) bool) { foldsCase = was }(foldsCase)
	foldsCase = func(string) bool { return true }
	for _, c := range []struct{ add, remove, want string }{
		{"new NEW", "", "new and NEW are one name"},
		{"d/a D/b", "", "d and D are one name"},
		{"\u00e9 e\u0301", "", "are one name"},
		{"SAME", "", "the same name as same"},
		{"GONE/x", "", "the same name as gone/x"},
		{"SAME", "same", ""},
	} {
		result := maps.Clone(before)
		delete(result, c.remove)
		for name := range strings.FieldsSeq(c.add) {
			result[name] = "1"
		}
		p := newFixture(t, result).plan(t)
		if got := fmt.Sprint(p.Conflicts); !strings.Contains(got, c.want) || (c.want == "") != (len(p.Conflicts) == 0) || c.want == "" && len(p.steps) != 2 {
			t.Errorf("adding %s gives %s and %d steps", c.add, got, len(p.steps))
		}
	}
}
