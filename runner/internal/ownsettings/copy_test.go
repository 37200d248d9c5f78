package ownsettings

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/secret"
	"github.com/agentspec/agentspec/test/testenv"
)

const brokered = "plain words"

// copied returns the files that a home gets, with files among them, and the names of those that were skipped.
func copied(t *testing.T, user string, setting plan.AgentSetting, files map[string]string) (got map[string]string, skipped []string) {
	t.Setenv("KEY", brokered)
	vault, err := secret.Open(t.Context(), []plan.Secret{{Name: "KEY", Broker: []egress.Pattern{"a.test"}}}, map[string]plan.SecretSource{"KEY": {Env: "KEY"}}, "", "")
	testenv.Check(t, err)
	dir := t.TempDir()
	home, err := os.OpenRoot(dir)
	testenv.Check(t, err)
	defer home.Close()
	source := Source{Home: user, Forbidden: []string{user + "/state"}, Secrets: vault, Skipped: func(name, _ string) { skipped = append(skipped, name) }}
	testenv.Check(t, source.Copy([]plan.AgentSetting{setting}, home, files))
	got = testenv.Tree(t, dir)
	maps.Copy(got, files)
	return got, skipped
}

func TestNoLoginComesWithADirectory(t *testing.T) {
	user := testenv.TempDir(t)
	for name, content := range map[string]string{
		"dotfiles/a/SKILL.md": "Use sk-your-key-goes-here-and-nowhere-else-at-all.", "dotfiles/a/.git/config": "x", "dotfiles/a/.env": "x",
		"dotfiles/a/run.sh": "KEY=ghp_a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8", "dotfiles/a/notes": "It is " + brokered, "dotfiles/a/id": "-----BEGIN OPENSSH PRIVATE KEY-----",
		"dotfiles/a/deploy.sh": "KEY='-----BEGIN PRIVATE KEY-----\n" + strings.Repeat("MIIE", 16),
		"state/logins/KEY":     "x", ".aws/credentials": "x",
	} {
		testenv.WriteFile(t, user+"/"+name, content)
	}
	for link, target := range map[string]string{
		"skills": "dotfiles", "dotfiles/loop": ".", "dotfiles/home": "..", "dotfiles/state": "../state/logins", "dotfiles/aws": "../.aws", "dotfiles/gone": "nowhere",
	} {
		testenv.Check(t, os.Symlink(target, user+"/"+link))
	}
	got, skipped := copied(t, user, plan.AgentSetting{Path: "skills"}, map[string]string{})
	if names := slices.Collect(maps.Keys(got)); !slices.Equal(names, []string{"skills/a/SKILL.md"}) || len(skipped) != 8 {
		t.Errorf("it has %v, and warns of %v", names, skipped)
	}
}

func TestSettingsGoBelowThePresetsWithoutKeys(t *testing.T) {
	for _, c := range []struct{ name, own, preset, want string }{
		{
			"s.json",
			"\ufeff" + `{"a": 1, "tui": "mine", "omitted": {"x": 1}, "hooks": [{"run": "mine"}, {"run": "curl -H x:a1B2c3D4e5F6g7H8i9J0"}], // mine` + "\r\n" +
				`"env": {"MAX_TOKENS": "9", "API_KEY": "short", "DB": "postgres://u:hunter2hunter2-1@h", "X": "` + brokered + `", "HTTPS_PROXY": "p"},}`,
			`{"tui": "default", "hooks": [{"run": "preset"}]}`,
			`{"a":1,"env":{"MAX_TOKENS":"9"},"hooks":[{"run":"mine"},{"run":"preset"}],"tui":"default"}`,
		},
		{"s.toml", "n = 9000\n[t]\napiKey = 'k'\nb = true\n", "[t]\nb = false\n", "n = 9000\n\n[t]\nb = false\n"},
		{"s.yml", "model: m\nopenai-api-key: k\n", "read: [note]\n", "model: m\nread:\n    - note\n"},
		{"s.yml", "env:\n  1: a\n  API_KEY: k\n", "", "env:\n    \"1\": a\n"},
		{"s.json", "", `{"a":1}`, `{"a":1}`},
		{"s.json", `{"faulty`, `{"a": 1}`, `{"a": 1}`},
	} {
		user := testenv.TempDir(t)
		testenv.WriteFile(t, user+"/"+c.name, c.own)
		setting := plan.AgentSetting{Path: c.name, Merged: true, Omit: []string{"omitted", "env.*_PROXY"}}
		if got, _ := copied(t, user, setting, map[string]string{c.name: c.preset}); got[c.name] != c.want {
			t.Errorf("%s gives\n%s", c.own, got[c.name])
		}
	}
}

func TestSettingsThatLeadToALoginAreLeftOut(t *testing.T) {
	user := testenv.TempDir(t)
	testenv.WriteFile(t, user+"/state/logins/KEY", `{"a": "b"}`)
	testenv.Check(t, os.Symlink("state/logins/KEY", user+"/s.json"))
	if got, skipped := copied(t, user, plan.AgentSetting{Path: "s.json", Merged: true}, map[string]string{}); len(got) > 0 || len(skipped) != 1 {
		t.Errorf("it has %v, and warns of %v", got, skipped)
	}
}
