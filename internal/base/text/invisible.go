package text

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	nonJoiner     = '\u200c'
	joiner        = '\u200d'
	textSelector  = '\ufe0e'
	emojiSelector = '\ufe0f'
	keycap        = '\u20e3'
	brailleBlank  = '\u2800'
	nullNotehead  = '\U0001d159'
	information   = '\u2139' // This is the only emoji that Unicode counts as a letter.
)

// invisible reports whether r moves the cursor, reorders text or draws nothing.
// That covers all of Unicode's Default_Ignorable_Code_Point.
func invisible(r rune) bool {
	if r < utf8.RuneSelf {
		return unicode.IsControl(r)
	}
	if r == brailleBlank || r == nullNotehead {
		return true
	}
	return unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp,
		unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point)
}

// joiningScripts are those whose ordinary spelling needs joiners.
var joiningScripts = []*unicode.RangeTable{
	unicode.Arabic, unicode.Syriac, unicode.Nko, unicode.Mongolian, unicode.Devanagari, unicode.Bengali, unicode.Gurmukhi,
	unicode.Gujarati, unicode.Oriya, unicode.Tamil, unicode.Telugu, unicode.Kannada, unicode.Malayalam, unicode.Sinhala,
	unicode.Tibetan, unicode.Myanmar, unicode.Khmer,
}

// shapes reports whether the invisible character r has a part in drawing its neighbours, as in an emoji or a
// Persian word. It never has one after another invisible character, so a run of them cannot carry a message.
func shapes(before, r, after rune) bool {
	if invisible(before) {
		return false
	}
	switch {
	case r == joiner && isEmoji(before) && isEmoji(after):
		return true
	case r == joiner || r == nonJoiner:
		return joins(before) || joins(after)
	case r == emojiSelector && after == keycap:
		return strings.ContainsRune("0123456789#*", before)
	case r == emojiSelector || r == textSelector:
		return isEmoji(before)
	case r >= '\ufe00' && r <= '\ufe02', r >= '\U000e0100' && r <= '\U000e011f':
		// These choose a form of an ideograph. The selectors beyond them have no use in ordinary text.
		return unicode.Is(unicode.Han, before)
	case r >= '\u180b' && r <= '\u180f':
		return unicode.Is(unicode.Mongolian, before)
	}
	return false
}

func joins(r rune) bool { return !invisible(r) && unicode.In(r, joiningScripts...) }

// isEmoji reports whether r may be an emoji. Go has no table of them, so any symbol beyond ASCII counts.
func isEmoji(r rune) bool {
	if r < utf8.RuneSelf || r == utf8.RuneError || invisible(r) {
		return false
	}
	return unicode.IsSymbol(r) || unicode.IsPunct(r) || r == information
}

// taggedFlags are the only emoji that are spelled with tag characters: the flags of England, Scotland and Wales.
var taggedFlags = []string{
	"\U0001f3f4\U000e0067\U000e0062\U000e0065\U000e006e\U000e0067\U000e007f",
	"\U0001f3f4\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f",
	"\U0001f3f4\U000e0067\U000e0062\U000e0077\U000e006c\U000e0073\U000e007f",
}

// nextCharacter returns the first character of s and its length. An emoji's selector or a flag's tags count as part of it.
func nextCharacter(s string) (r rune, size int) {
	r, size = utf8.DecodeRuneInString(s)
	if !isEmoji(r) {
		return r, size
	}
	for _, flag := range taggedFlags {
		if strings.HasPrefix(s, flag) {
			return r, len(flag)
		}
	}
	// In a sequence such as the rainbow flag, a joiner follows the selector.
	if strings.HasPrefix(s[size:], string(emojiSelector)+string(joiner)) {
		size += utf8.RuneLen(emojiSelector)
	}
	return r, size
}
