package text

import (
	"fmt"
	"strconv"
)

// Digits spells a count in groups of three: "2,000,000".
func Digits(n int64) string {
	if n < 1000 {
		return strconv.FormatInt(n, 10)
	}
	return fmt.Sprintf("%s,%03d", Digits(n/1000), n%1000)
}

// Rounded spells a count for a narrow column, in at most three digits: "950", "1.2k", "48k", "3.4M".
func Rounded(n int64) string {
	value := float64(n)
	unit := ""
	for _, next := range []string{"k", "M", "G"} {
		if value < 999.5 {
			break
		}
		value /= 1000
		unit = next
	}
	if unit != "" && value < 9.95 {
		return fmt.Sprintf("%.1f%s", value, unit)
	}
	return fmt.Sprintf("%.0f%s", value, unit)
}
