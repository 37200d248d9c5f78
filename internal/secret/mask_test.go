package secret

import (
	"bytes"
	"encoding/base64"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
)

// However a stream is cut, it is masked as the whole would be.
func FuzzMasker(f *testing.F) {
	f.Add("secret-value", "a secret-value, secret-secret-value\nsecret-", uint8(3))
	f.Add("abab", "ababab*ab", uint8(1))
	f.Add("a/b c\"defgh", `a%2Fb+c%22defgh "a\/b c\"defgh"`, uint8(5))
	f.Add("secret-value", strings.Repeat("secret-value.", 400), uint8(6))
	f.Add(strings.Repeat("<", 300), "x"+strings.Repeat(`\u003c`, 300)+strings.Repeat("y", 4000), uint8(200))
	f.Add(strings.Repeat("0123456789abcdef", 2), strings.Repeat("\n0123456789abcdef0123456789abcdef\x00x", 3), uint8(40))
	f.Fuzz(func(t *testing.T, value, stream string, size uint8) {
		if value == "" || strings.Contains(value, "*") || slices.ContainsFunc([]byte(value), isControl) {
			return
		}
		needles := needlesFor("NAME", value)
		var out bytes.Buffer
		masker := needles.NewMasker(&out)
		finder := &Finder{Needles: needles}
		for chunk := range slices.Chunk([]byte(stream), int(size)+1) {
			_, _ = masker.Write(chunk)
			_, _ = finder.Write(chunk)
		}
		_ = masker.Flush()
		want := needles.MaskString(stream)
		if out.String() != want || strings.Contains(want, value) || (finder.Found != "") != (want != stream) {
			t.Fatalf("got %q, want %q; found %q", &out, want, finder.Found)
		}
	})
}

// The characters at the edges hold bits of the value and of its neighbours, and must not show either.
func TestBase64ShowsNothingOfAValueAtAnyOffset(t *testing.T) {
	for _, before := range []string{"", "a", "ab", "abc"} {
		for _, after := range []string{"", "after"} {
			masked := func(value string) string {
				return needlesFor("NAME", value).MaskString(base64.StdEncoding.EncodeToString([]byte(before + value + after)))
			}
			if one, other := masked("secret-value"), masked("0THER+SECRE7"); one != other {
				t.Errorf("%s differs from %s", one, other)
			}
		}
	}
}

func TestNoPartOfAValueIsMasked(t *testing.T) {
	const value = "tk_a/b+c4n4ry7f3k9q"
	needles := needlesFor("NAME", value)
	for cut := 1; cut < len(value); cut++ {
		for _, guess := range []string{value[:cut], value[cut:], value[:cut] + "?" + value[cut+1:]} {
			text := guess + " " + base64.StdEncoding.EncodeToString([]byte(guess))
			if got := needles.MaskString(text); got != text {
				t.Errorf("%q confirms a guess at a part", got)
			}
		}
	}
}

// The time that a search takes follows from its number of passes.
func TestASearchDoesTheSameWorkForAnyValue(t *testing.T) {
	for _, value := range []string{"a", "plainlettersonly", "a/b+c=d e\"f<g%h;i,j@k:l\\m", strings.Repeat("é /?", 50)} {
		if passes := len(newSearch(needlesFor("NAME", value)).passes); passes != maxLengths {
			t.Errorf("%q takes %d passes", value, passes)
		}
	}
}

func TestHeadersAreMaskedInAnyCase(t *testing.T) {
	h := http.Header{}
	h.Set("Tok_CANARY_01", "1")
	h.Set("Allowed", "a, tok_canary_01, TOK_CANARY_01")
	h.Set("Content-Type", "Type")
	slices.Concat(needlesFor("LONG", "tok_CANARY_01"), needlesFor("SHORT", "type")).MaskHeader(h)
	var got strings.Builder
	_ = h.Write(&got)
	if want := "*************: 1\r\nAllowed: a, *************, *************\r\nContent-Type: Type\r\n"; got.String() != want {
		t.Errorf("got %q", &got)
	}
}

func TestAValueOfSeveralLinesIsMasked(t *testing.T) {
	value := strings.Repeat("a line of a private key\n", 3)
	if got := needlesFor("NAME", value).MaskString(value); strings.Trim(got, "*") != "" {
		t.Errorf("got %q", got)
	}
}

func BenchmarkMasker(b *testing.B) {
	binary := make([]byte, 32<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(binary)
	for name, chunk := range map[string][]byte{"binary": binary, "text": bytes.Repeat([]byte("the quick brown fox jumps over. "), 1024)} {
		b.Run(name, func(b *testing.B) {
			masker := needlesFor("NAME", "sk-0123456789abcdefghijklmnopqrstuvwxyz").NewMasker(io.Discard)
			b.SetBytes(int64(len(chunk)))
			for b.Loop() {
				_, _ = masker.Write(chunk)
			}
		})
	}
}
