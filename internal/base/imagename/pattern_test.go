package imagename

import (
	"regexp"
	"strings"
	"testing"
)

var digest = "@sha256:" + strings.Repeat("a", 64)

func TestPatternsAreSpelledInFull(t *testing.T) {
	for pattern, want := range map[string]string{
		"postgres":                    "docker.io/library/postgres:*",
		"postgres:17*":                "docker.io/library/postgres:17*",
		"acme/*":                      "docker.io/acme/*:*",
		"docker.io/redis:7":           "docker.io/library/redis:7",
		"index.docker.io/library/a:1": "docker.io/library/a:1",
		"docker.io/**":                "docker.io/**:*",
		"localhost:5000/a/**:1":       "localhost:5000/a/**:1",
		"postgres:17" + digest:        "docker.io/library/postgres" + digest,
	} {
		if got, err := ParsePattern(pattern); got != want || err != nil {
			t.Errorf("%s: got %q and %v, want %q", pattern, got, err, want)
		}
	}
}

func TestVagueAndMalformedPatternsAreRefused(t *testing.T) {
	for pattern, want := range map[string]string{
		"*":                      "which registry",
		"**":                     "which registry",
		"*/postgres":             "which registry",
		"*.r.test/a":             "which registry",
		"r.test:*/a":             "which registry",
		"docker.io/*":            "whose images",
		"r.test":                 `write "r.test/**"`,
		"localhost:5000":         `write "localhost:5000/**"`,
		"r.test/acme/":           `did you mean "r.test/acme/**:*"`,
		"https://r.test/a":       `did you mean "r.test/a:*"`,
		"Postgres":               `did you mean "docker.io/library/postgres:*"`,
		"r.test/**/a":            "only as the last segment",
		"r.test/a:**":            "only as the last segment",
		"r.test/a/../b":          "not the name",
		"a@sha256:*":             "not the name",
		"a\nb":                   "not the name",
		"":                       "not the name",
		strings.Repeat("a", 513): "at most 512 bytes",
	} {
		if got, err := ParsePattern(pattern); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %q and %v, want %q", pattern, got, err, want)
		}
	}
}

// matchCases has, for each pattern, names that it allows and names that it does not.
var matchCases = map[string]struct{ allowed, denied []string }{
	"postgres": {
		[]string{"postgres", "library/postgres:17", "index.docker.io/library/postgres:1", "postgres" + digest},
		[]string{"postgresql", "acme/postgres", "r.test/library/postgres", "postgres/a", "postgres:*", "Postgres", ""},
	},
	"postgres:17*": {
		[]string{"postgres:17", "postgres:17.2-alpine"},
		[]string{"postgres", "postgres:117", "postgres:17" + digest},
	},
	"postgres" + digest: {
		[]string{"postgres" + digest, "postgres:9" + digest},
		[]string{"postgres", "redis" + digest, "postgres@sha256:" + strings.Repeat("b", 64)},
	},
	"r.test/acme/*": {
		[]string{"r.test/acme/a:1"},
		[]string{"r.test/acme", "r.test/acme/a/b", "r.test/acme2/a", "r.test:5000/acme/a", "r.test.other.test/acme/a", "r.test/acme/.."},
	},
	"r.test/acme/**:1": {
		[]string{"r.test/acme/a:1", "r.test/acme/a/b:1"},
		[]string{"r.test/acme:1", "r.test/acme/a:2", "r.test/acme/../b:1"},
	},
	"r.test/ab*ba": {[]string{"r.test/abba", "r.test/ab-ba"}, []string{"r.test/aba", "r.test/ab/ba"}},
}

func TestMatches(t *testing.T) {
	for written, names := range matchCases {
		pattern, err := ParsePattern(written)
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range names.allowed {
			if !Matches(pattern, name) {
				t.Errorf("%s denies %q", pattern, name)
			}
		}
		for _, name := range names.denied {
			if Matches(pattern, name) {
				t.Errorf("%s allows %q", pattern, name)
			}
		}
	}
}

// asRegexp states the meaning of a pattern a second time.
func asRegexp(pattern string) *regexp.Regexp {
	expression := regexp.QuoteMeta(pattern)
	if repository, anyVersion := strings.CutSuffix(expression, `:\*`); anyVersion {
		expression = repository + `(:[^/]+|@.+)`
	}
	expression = strings.NewReplacer(`\*\*`, `[^:@]+`, `\*`, `[^/:@]*`).Replace(expression)
	return regexp.MustCompile("^" + expression + "$")
}

func FuzzPatterns(f *testing.F) {
	for pattern, names := range matchCases {
		for _, name := range append(names.allowed, names.denied...) {
			f.Add(pattern, "r.test/**", name)
			f.Add(pattern, "post*", name)
		}
	}
	f.Fuzz(func(t *testing.T, written, writtenWider, name string) {
		pattern, wrong := ParsePattern(written)
		if wrong != nil {
			return
		}
		if again, wrong := ParsePattern(pattern); again != pattern {
			t.Fatalf("%q is spelled %q, and then %q: %v", written, pattern, again, wrong)
		}
		if !Covers(pattern, pattern) {
			t.Fatalf("%q does not cover itself", pattern)
		}
		full, err := Full(name)
		allowed := Matches(pattern, name)
		if want := err == nil && asRegexp(pattern).MatchString(full); allowed != want {
			t.Fatalf("%q on %q: got %v, want %v", pattern, name, allowed, want)
		}
		if wider, wrong := ParsePattern(writtenWider); wrong == nil && allowed && Covers(wider, pattern) && !Matches(wider, name) {
			t.Fatalf("%q is said to cover %q, and denies %q", wider, pattern, name)
		}
	})
}
