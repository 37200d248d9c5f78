package text

import (
	"strings"
	"testing"
	"unicode/utf8"
)

// defaultIgnorable lists the ranges of Unicode's Default_Ignorable_Code_Point.
var defaultIgnorable = [][2]rune{
	{0xad, 0xad}, {0x34f, 0x34f}, {0x61c, 0x61c}, {0x115f, 0x1160}, {0x17b4, 0x17b5}, {0x180b, 0x180f}, {0x200b, 0x200f},
	{0x202a, 0x202e}, {0x2060, 0x206f}, {0x3164, 0x3164}, {0xfe00, 0xfe0f}, {0xfeff, 0xfeff}, {0xffa0, 0xffa0},
	{0xfff0, 0xfff8}, {0x1bca0, 0x1bca3}, {0x1d173, 0x1d17a}, {0xe0000, 0xe0fff},
}

func TestNoInvisibleCharacterHidesInCode(t *testing.T) {
	for _, span := range append(defaultIgnorable, [2]rune{brailleBlank, brailleBlank}) {
		for r := span[0]; r <= span[1]; r++ {
			hidden := string(r)
			for _, s := range []string{hidden, "a" + hidden + "b", "1" + hidden, "é" + hidden + "é", "я" + hidden, "\xff" + hidden} {
				for _, shown := range []string{Escape(s), Name(s), Shell(s), Code(s), EscapeJSON(s)} {
					if strings.ContainsRune(shown, r) {
						t.Fatalf("%+q is shown as %+q", s, shown)
					}
				}
			}
		}
	}
}

func TestOrdinaryWritingIsShownAsItIs(t *testing.T) {
	for name, s := range map[string]string{
		"a heart":                 "❤\ufe0f",
		"a warning as text":       "⚠\ufe0e",
		"information":             "ℹ\ufe0f",
		"a keycap":                "1\ufe0f\u20e3",
		"a family":                "👩\u200d👩\u200d👧",
		"a skin tone":             "👩🏽\u200d💻",
		"the rainbow flag":        "🏳\ufe0f\u200d🌈",
		"a runner":                "🏃\u200d♀\ufe0f",
		"the flag of Wales":       taggedFlags[2],
		"Persian":                 "می\u200cخواهم",
		"Persian after Latin":     "API\u200cها",
		"Hindi":                   "क्\u200dष",
		"the end of a Malayalam":  "അവന്\u200d.",
		"Sinhala":                 "ශ්\u200dරී",
		"a form of an ideograph":  "葛\U000e0100城",
		"Japanese and Korean":     "日本語\u3000한국어",
		"a form of a Mongolian a": "ᠠ\u180b",
	} {
		if Escape(s) != s || Name(s) != s {
			t.Errorf("%s: %+q is shown as %+q", name, s, Escape(s))
		}
	}
}

func TestARunOfInvisibleCharactersIsSpelledOut(t *testing.T) {
	for s, want := range map[string]string{
		"❤\ufe0f\ufe0f\ufe0e":             "❤\ufe0f" + `\ufe0f\ufe0e`,
		"😀\U000e0101\U000e0102":           `😀\U000e0101\U000e0102`,
		"葛\U000e0100\U000e0101":           "葛\U000e0100" + `\U000e0101`,
		"葛\U000e0158":                     `葛\U000e0158`,
		"ی\u200c\u200d\u200cی":            "ی\u200c" + `\u200d\u200cی`,
		"😀\u200dx":                        `😀\u200dx`,
		"🏴\U000e0072\U000e006d\U000e007f": `🏴\U000e0072\U000e006d\U000e007f`,
	} {
		if got := Escape(s); got != want {
			t.Errorf("%+q is shown as %+q, want %+q", s, got, want)
		}
	}
}

func FuzzEscapingTwiceChangesNothing(f *testing.F) {
	for _, s := range append(hostile, "🏳\ufe0f\u200d\u200d", "\u200c\u200cی", "1\ufe0f\u20e3\ufe0f") {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, s string) {
		once := Escape(s)
		if !utf8.ValidString(once) || Escape(once) != once {
			t.Errorf("%+q is shown as %+q, and then as %+q", s, once, Escape(once))
		}
	})
}
