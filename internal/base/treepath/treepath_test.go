package treepath

import (
	"encoding/json"
	"maps"
	"slices"
	"testing"
)

func TestKeysOfAMapSurviveJSON(t *testing.T) {
	want := Map[int]{"plain": 1, `q"f`: 2, `b\n`: 3, "b\n": 4, "\xfe": 5, "\xff": 6, "é": 7}
	data, err := json.Marshal(want)
	if err != nil {
		t.Fatal(err)
	}
	var got Map[int]
	if err := json.Unmarshal(data, &got); err != nil || !maps.Equal(got, want) {
		t.Errorf("%s reads as %v, %v", data, got, err)
	}
}

func TestUnescapedKeysOfTheFirstReleaseAreRead(t *testing.T) {
	var got Map[int]
	err := json.Unmarshal([]byte(`{"q\"d/.gitignore": 1, "a\\d": 2}`), &got)
	if want := (Map[int]{`q"d/.gitignore`: 1, `a\d`: 2}); err != nil || !maps.Equal(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestCheck(t *testing.T) {
	for _, path := range []string{"a", "a/b", "..a", ".gitignore", ".github/git", "git~2", "a.git"} {
		if err := Check(path); err != nil {
			t.Error(err)
		}
	}
	for _, path := range []string{
		"", "/a", "a/", "a//b", ".", "a/./b", "../a", "a/..",
		".git", "a/.git/config", ".GIT", ".git. ", "GIT~1/config", ".git::$INDEX_ALLOCATION", ".g\u200cit", "\ufeff.git",
	} {
		if Check(path) == nil {
			t.Errorf("%q is accepted", path)
		}
	}
}

func TestAnyPathSurvivesJSON(t *testing.T) {
	want := []Path{"caf\xe9", `a"b\n`, "line\nbreak", "日本語"}
	data, err := json.Marshal(want)
	if err != nil {
		t.Fatal(err)
	}
	var got []Path
	if err := json.Unmarshal(data, &got); err != nil || !slices.Equal(got, want) {
		t.Errorf("%s was read as %q", data, got)
	}
}
