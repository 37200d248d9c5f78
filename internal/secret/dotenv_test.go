package secret

import (
	"slices"
	"strings"
	"testing"
)

func TestVariableOfAnEnvFile(t *testing.T) {
	t.Setenv("HOST", "the host's")
	for content, want := range map[string]string{
		"A=1\nKEY=value # note":             "value",
		"\ufeffKEY=value\r\nB=2\r\n":        "value",
		"A=1\rKEY=value\r":                  "value",
		"\xff\xfeK\x00E\x00Y\x00=\x00v\x00": "v",
		"export KEY = 'a$b'":                "a$b",
		"KEY=\"one\n\ntwo\"\nB=2":           "one\n\ntwo",
		"A=x\nKEY=${A}y":                    "xy",
		"KEY=${HOST:-default}":              "default",
		"KEY=old\nKEY=new":                  "new",
	} {
		if got, err := variableOf([]byte(content), "KEY"); got != want || err != nil {
			t.Errorf("%q gives %q, %v", content, got, err)
		}
	}
}

func TestFaultsOfAnEnvFileShowNoValue(t *testing.T) {
	t.Setenv("KEY", "the host's")
	for content, want := range map[string]string{
		"A=1":                   "does not set it",
		"KEY":                   "no earlier line sets",
		"KEY=abc$hidden":        "no earlier line sets",
		"A=1\nKEY=\"hidden":     "a quote on line 2",
		"A=1\n\nhidden!\nKEY=1": "line 3 is not",
		"A=hidden\n" + strings.Repeat("A=$A$A$A$A\n", 40): "expands to more than",
	} {
		_, err := variableOf([]byte(content), "KEY")
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hidden") {
			t.Errorf("%.40q gives %v", content, err)
		}
	}
}

func TestOnlyTellingValuesAreWatched(t *testing.T) {
	for content, want := range map[string][]string{
		"PORT=3000\nDEBUG=true\nNODE_ENV=development\nDB_PASSWORD=postgres": nil,
		"API=http://localhost:3000/api/v1/users\nKEY_FILE=./certs/dev.pem":  nil,
		"DB_PASSWORD=hunter2!x":                      {"hunter2!x"},
		"DB=postgres://app:s3cret-pw@db/app":         {"s3cret-pw"},
		"STRIPE=sk_test_4eC39HqLyjWDarjt":            {"sk_test_4eC39HqLyjWDarjt"},
		`{"client_secret": "correct-horse", "n": 1}`: {"correct-horse"},
	} {
		var got []string
		for _, found := range telltales([]byte(content)) {
			got = append(got, found.value)
		}
		if got = slices.Compact(got); !slices.Equal(got, want) {
			t.Errorf("%q gives %q", content, got)
		}
	}
}

func TestAnUnknownValueIsNamedByItsLine(t *testing.T) {
	_, err := Variables([]byte("A\nA=1\nPASSWORD=ab$cd\nB\n"))
	if err == nil || !strings.HasPrefix(err.Error(), "line 3 ") {
		t.Errorf("got %v", err)
	}
}
