package risk

import (
	"strings"
	"testing"
)

func TestALockFileIsMarkedOnlyForANewHost(t *testing.T) {
	formats := files{
		"package-lock.json":   `{"packages": {"node_modules/a": {"version": "V", "resolved": "https://HOST/a/-/a-V.tgz"}}}`,
		"npm-shrinkwrap.json": `{"dependencies": {"funding": {"resolved": "https:\/\/HOST\/funding-V.tgz"}}}`,
		"yarn.lock":           "a@^1:\n  version \"V\"\n  resolved \"https://HOST/a-V.tgz#abc\"\n",
		"pnpm-lock.yaml":      "packages:\n  a@V:\n    resolution: {tarball: \"https://HOST/a.tgz\"}\n",
		"bun.lock":            `{"packages": {"a": ["a@V", "https://HOST/a.tgz", {}],},}`,
		"deno.lock":           `{"remote": {"https://HOST/a@V/mod.ts": "abc"}}`,
		"Cargo.lock":          "[[package]]\nversion = \"V\"\nsource = \"sparse+https://HOST/\"\n",
		"uv.lock":             "version = \"V\"\nsource = { registry = \"\\u0068ttps:\\u002f/HOST/simple\" }\n",
		"poetry.lock":         "version = \"V\"\ndescription = \"See https://docs-V.test/\"\nurl = \"https://HOST/simple\"\n",
		"Pipfile.lock":        `{"_meta": {"sources": [{"url": "https://HOST/simple"}]}, "default": {"a": {"version": "==V"}}}`,
		"requirements.txt":    "# See https://docs-V.test/\n--index-url https:/\\\n/HOST/simple\na==V\n",
		"requirements/a.txt":  "a @ git+ssh://git@HOST/a@V\n",
		"Gemfile.lock":        "GIT\n  remote: git@HOST:team/a.git\n  specs:\n    a (V)\n",
		"composer.lock":       `{"packages": [{"dist": {"url": "https://HOST/V"}, "support": {"source": "https://docs-V.test/"}}]}`,
		"pubspec.lock":        "packages:\n  a:\n    description:\n      url: \"https://HOST\"\n    version: \"V\"\n",
		"mix.lock":            `%{"a": {:git, "https://HOST/a.git", "V", []}}`,
		"Package.resolved":    `{"pins": [{"location": "https://HOST/a.git", "state": {"version": "V"}}]}`,
		"flake.lock":          `{"nodes": {"a": {"locked": {"type": "gitlab", "host": "HOST", "rev": "V"}}}}`,
		".terraform.lock.hcl": "provider \"HOST/team/a\" {\n  version = \"V\"\n}\n",
		"conda-lock.yml":      "package:\n- url: https://HOST/a-V.conda\n",
	}
	with := func(host, version string) files {
		all := files{}
		for name, format := range formats {
			all[name] = strings.NewReplacer("HOST", host, "V", version).Replace(format)
		}
		return all
	}
	before := with("usual.test", "1.0.0")
	if marks := newFixture(t, before, with("usual.test", "2.0.0")).marks(t, Rules{Tree: "/tree"}); len(marks) > 0 {
		t.Errorf("new versions are marked: %q", marks)
	}
	marks := newFixture(t, before, with("other.test", "1.0.0")).marks(t, Rules{Tree: "/tree"})
	for name := range formats {
		if marks[name] != "it takes packages from a new host: other.test" {
			t.Errorf("%s: the mark is %q", name, marks[name])
		}
	}
}

func TestANewHostCannotPassForAKnownOne(t *testing.T) {
	lock := func(fields string) string {
		return `{"packages": {"a": {"resolved": "https://usual.test/a"}, "b": {` + fields + `}}}`
	}
	for _, url := range []string{
		`https://usual.test@other.test/b`, `https://usual.test'@other.test/b`, `https://other.test\\@usual.test/b`,
		`https://usual.test\t.other.test/b`, `https://usual.test:8443/b`, `https:other.test/b`, `HTTPS:\\\\other.test/b`,
		`//other.test/b`, `github:someone/b`, `https://me:password@other.test/b`,
	} {
		reason := newHosts("package-lock.json", lock(""), lock(`"resolved": "`+url+`"`))
		if reason == "" || strings.Contains(reason, "password") {
			t.Errorf("%s: the mark is %q", url, reason)
		}
	}
	forPeople := `"resolved": "https://USUAL.test/b", "funding": [{"url": "https://pay.test/"}], "deprecated": "See https://docs.test/"`
	if reason := newHosts("package-lock.json", lock(""), lock(forPeople)); reason != "" {
		t.Errorf("links for people are marked: %s", reason)
	}
}

func TestAPackageCannotPassForALinkForPeople(t *testing.T) {
	for _, name := range []string{"deprecated", "license", "support"} {
		for file, format := range map[string]string{
			"Pipfile.lock": `{"default": {"NAME": {"file": "https://other.test/a.whl"}}}`,
			"flake.lock":   `{"nodes": {"NAME": {"locked": {"url": "https://other.test/a.tar.gz"}}}}`,
		} {
			if newHosts(file, "{}", strings.Replace(format, "NAME", name, 1)) == "" {
				t.Errorf("%s: the host of the package %s is not marked", file, name)
			}
		}
	}
}

func TestRequirementsAreReadAsPipJoinsThem(t *testing.T) {
	const before = "--index-url https://usual.test/simple\n"
	for _, line := range []string{
		"-f ht\\\r\ntps:/\\\r\n/other.test/", "# A comment is not continued. \\\n-f https://other.test/",
		`-f https://usual.test".other.test"/`, `-f ht'tps:/'/other.test/`, `-f ht\tps:/\/other.test/`,
	} {
		if newHosts("requirements.txt", before, before+line+"\n") == "" {
			t.Errorf("%q is not marked", line)
		}
	}
	if reason := newHosts("requirements.txt", before, before+"-f 'https://usual.test'\na==1 \\\r\n  --hash=sha256:00\r\n"); reason != "" {
		t.Errorf("a known host is marked: %s", reason)
	}
}

func TestALockFileCannotHideBehindASymlink(t *testing.T) {
	marks := newFixture(t, files{"yarn.lock": ""}, files{"yarn.lock@": "notes", "notes": "https://other.test/"}).marks(t, Rules{Tree: "/tree"})
	if len(marks) != 1 || marks["yarn.lock"] != unsearched {
		t.Errorf("got %q", marks)
	}
}

func TestALinkInARemarkIsNotANewHost(t *testing.T) {
	tests := []struct {
		file, content string
		marked        bool
	}{
		{"requirements.txt", "a==1  # See https://docs.test/\n", false},
		{"requirements.txt", "a[b]>=1, <2\t# See https://docs.test/\r\n", false},
		{"requirements.txt", "# See https://docs.test/\r\na==1\r\n", false},
		{"poetry.lock", `description = "A \"fast\" client of https://docs.test/"` + "\n", false},

		{"requirements.txt", "a @ https://other.test/a.whl  # It is needed.\n", true},
		{"requirements.txt", "a==1  # It is needed.\r--index-url https://other.test/\n", true},
		{"requirements.txt", "a==1  # It is needed.\f--index-url https://other.test/\n", true},
		{"requirements.txt", "--index-url https:/\\\r\n/other.test  # It is needed.\r\n", true},
		{"yarn.lock", "resolved # https://other.test/\n", true},
		{"poetry.lock", `description = "A\\", url = "https://other.test/"` + "\n", true},
	}
	for _, test := range tests {
		if reason := newHosts(test.file, "", test.content); (reason != "") != test.marked {
			t.Errorf("%s with %q: the mark is %q", test.file, test.content, reason)
		}
	}
}
