package secret

import (
	"bytes"
	"encoding/base64"
	"slices"
	"strings"
	"testing"
)

// However a stream is cut, it is masked as the whole would be.
func FuzzMasker(f *testing.F) {
	f.Add("secret-value", "a secret-value, secret-secret-value secret-", uint8(3))
	f.Add("abab", "ababab*ab", uint8(1))
	f.Add("a/b c\"defgh", `a%2Fb+c%22defgh "a\/b c\"defgh"`, uint8(5))
	f.Fuzz(func(t *testing.T, value, stream string, size uint8) {
		if value == "" || strings.Contains(value, "*") {
			return
		}
		needles := needlesFor("NAME", value)
		var out bytes.Buffer
		masker, finder := needles.NewMasker(&out), &Finder{Needles: needles}
		for chunk := range slices.Chunk([]byte(stream), int(size)+1) {
			_, _ = masker.Write(chunk)
			_, _ = finder.Write(chunk)
		}
		masker.Close()
		want := needles.MaskString(stream)
		if out.String() != want || strings.Contains(want, value) || (finder.Found != "") != (want != stream) {
			t.Fatalf("got %q, want %q; found %q", &out, want, finder.Found)
		}
	})
}

func TestBase64IsFoundAtAnyOffset(t *testing.T) {
	for _, before := range []string{"", "a", "ab", "abc"} {
		encoded := base64.StdEncoding.EncodeToString([]byte(before + "secret-value" + "after"))
		if needlesFor("NAME", "secret-value").MaskString(encoded) == encoded {
			t.Errorf("%s is not masked", encoded)
		}
	}
}
