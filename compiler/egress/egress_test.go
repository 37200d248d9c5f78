package egress

import (
	"net/netip"
	"net/url"
	"path"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestPatterns(t *testing.T) {
	for pattern, hosts := range map[Pattern]map[Host]bool{
		"a.test":   {"a.test": true, "x.a.test": false, "xa.test": false},
		"*.a.test": {"a.test": false, "x.a.test": true, "y.x.a.test": true, "xa.test": false, "x.a.test.b": false},
		Any:        {"a.test": true, "192.0.2.1": true},
	} {
		for host, want := range hosts {
			if pattern.Matches(host) != want {
				t.Errorf("%s matches %s: want %v", pattern, host, want)
			}
		}
	}
}

func FuzzHost(f *testing.F) {
	for _, s := range []string{"A.test.", "a.test..", "[::1]", "::ffff:1.2.3.4", "0x7f.1", "1.2.3.4.", "*.a.test", "*", "K.test", "a b", "fe80::1%eth0"} {
		f.Add(s, "*.test")
	}
	plain := regexp.MustCompile(`^[a-z0-9_.:-]+$`)
	f.Fuzz(func(t *testing.T, name, pattern string) {
		host, err := ParseHost(name)
		if err != nil {
			return
		}
		if again, _ := ParseHost(string(host)); again != host || !plain.MatchString(string(host)) {
			t.Fatalf("%q gives %q, and then %q", name, host, again)
		}
		if addr, ok := host.Addr(); ok && addr.IsLoopback() && Classify(addr) != Special {
			t.Fatalf("%s is not special", host)
		}
		p, err := ParsePattern(pattern)
		if err != nil {
			return
		}
		want := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(string(p)), `\*`, ".+") + "$").MatchString(string(host))
		if p.Matches(host) != want {
			t.Fatalf("%s matches %s: want %v", p, host, want)
		}
	})
}

func FuzzClassify(f *testing.F) {
	f.Add([]byte{10, 0, 0, 1})
	f.Add(netip.MustParseAddr("::ffff:169.254.169.254").AsSlice())
	f.Fuzz(func(t *testing.T, data []byte) {
		addr, _ := netip.AddrFromSlice(data)
		if Classify(addr) == Public && (!addr.Unmap().IsGlobalUnicast() || addr.IsPrivate()) {
			t.Fatalf("%v is public", addr)
		}
	})
}

// However a server decodes a path that "/public/**" allows, it stays below /public.
func FuzzCleanPath(f *testing.F) {
	for _, s := range []string{"/public/a", "/public/../a", "/public/%2e%2e", "/public/a%2f..%2f..", "/public/%252e%252e/a", `/public/..\a`, "/a/../public/.", "/public/%25%32%65%25%32%65/a"} {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, raw string) {
		clean, err := CleanPath(raw)
		if err != nil {
			return
		}
		if again, err := CleanPath(clean); again != clean && len(clean) <= maxPath {
			t.Fatalf("%q gives %q, and then %q (%v)", raw, clean, again, err)
		}
		if !Request("GET /public/**").Matches("GET", clean) {
			return
		}
		for decoded, n := clean, 0; n < 2; n++ {
			if decoded, err = url.PathUnescape(decoded); err != nil {
				return
			}
			if seen := path.Clean(strings.ReplaceAll(decoded, `\`, "/")); !strings.HasPrefix(seen+"/", "/public/") {
				t.Fatalf("%q is sent as %q, which can be read as %q", raw, clean, seen)
			}
		}
	})
}

// The matcher agrees with a regular expression that says the same.
func FuzzRequest(f *testing.F) {
	for _, s := range [][2]string{{"/a/**", "/a"}, {"/a/**/b", "/a/x/b/y/b"}, {"/*/b", "//b"}, {"/a*b*c", "/abbc"}, {"/a*a", "/a"}, {"/**", "/"}, {"/a/*", "/a/b/c"}} {
		f.Add(s[0], s[1])
	}
	f.Fuzz(func(t *testing.T, pattern, raw string) {
		request, err := ParseRequest("get " + pattern)
		clean, pathErr := CleanPath(raw)
		if err != nil || pathErr != nil || len(pattern) > 200 {
			return
		}
		got := request.Matches("GET", clean)
		if request.Matches("POST", clean) {
			t.Fatalf("%s allows POST", request)
		}
		if strings.Contains(pattern+clean, "%") || !utf8.ValidString(pattern) {
			return
		}
		var expression strings.Builder
		for _, segment := range strings.Split(string(request), "/")[1:] {
			switch segment {
			case "**":
				expression.WriteString("(/[^/]*)*")
			case "*":
				expression.WriteString("/[^/]+")
			default:
				expression.WriteString("/" + strings.ReplaceAll(regexp.QuoteMeta(segment), `\*`, "[^/]*"))
			}
		}
		if want := regexp.MustCompile("^" + expression.String() + "$").MatchString(clean); got != want {
			t.Fatalf("%s matches %s: want %v", request, clean, want)
		}
	})
}
