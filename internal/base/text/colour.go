package text

// A Style is a terminal's select graphic rendition code.
type Style string

// The styles in use.
const (
	Bold   Style = "1"
	Red    Style = "31"
	Green  Style = "32"
	Yellow Style = "33"
	Cyan   Style = "36"
)

// A Palette colours text if it is true.
type Palette bool

// Paint returns s in the given style.
func (p Palette) Paint(style Style, s string) string {
	if !p || style == "" || s == "" {
		return s
	}
	return "\x1b[" + string(style) + "m" + s + "\x1b[m"
}
