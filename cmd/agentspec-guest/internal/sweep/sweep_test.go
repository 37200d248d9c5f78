package sweep

import "testing"

func TestWhichProcessesAreASandboxs(t *testing.T) {
	for _, c := range []struct {
		name, environment, dir string
		orphan, want           bool
	}{
		{"its own", "PATH=/bin\x00AGENTSPEC_WORKSPACE=/box/workspace\x00", "/", false, true},
		{"another sandbox's", "PATH=/bin\x00AGENTSPEC_WORKSPACE=/box2/workspace\x00", "/box2/workspace", true, false},
		{"Apple's sleep, left behind", "sleep\x00100\x00", "/box/workspace/src", true, true},
		{"one left in its temporary directory", "sleep\x00", "/tmp/as-1/build", true, true},
		{"one in another's temporary directory", "sleep\x00", "/tmp/as-12", true, false},
		{"the user's shell", "-zsh\x00", "/box/workspace", false, false},
		{"the user's editor", "code\x00PATH=/bin\x00", "/box/workspace", true, false},
		{"a service of the system", "cfprefsd\x00", "/", true, false},
		{"one whose directory is unknown", "sleep\x00", "", true, false},
	} {
		p := process{environment: []byte(c.environment), orphan: c.orphan, dir: func() string { return c.dir }}
		if p.belongsTo("/box", []string{"/tmp/as-1"}) != c.want {
			t.Errorf("%s: got %v", c.name, !c.want)
		}
	}
}
