package store

import (
	"encoding/json"
	"maps"
	"testing"
)

func TestKeysOfAPathMapSurviveJSON(t *testing.T) {
	want := PathMap[int]{"plain": 1, `q"f`: 2, `b\n`: 3, "b\n": 4, "\xfe": 5, "\xff": 6, "é": 7}
	data, err := json.Marshal(want)
	if err != nil {
		t.Fatal(err)
	}
	var got PathMap[int]
	if err := json.Unmarshal(data, &got); err != nil || !maps.Equal(got, want) {
		t.Errorf("%s reads as %v, %v", data, got, err)
	}
}

func TestUnescapedKeysOfTheFirstReleaseAreRead(t *testing.T) {
	var got PathMap[int]
	err := json.Unmarshal([]byte(`{"q\"d/.gitignore": 1, "a\\d": 2}`), &got)
	if want := (PathMap[int]{`q"d/.gitignore`: 1, `a\d`: 2}); err != nil || !maps.Equal(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
}
