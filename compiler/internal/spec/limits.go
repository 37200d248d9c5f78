package spec

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
)

const (
	minMemory plan.Bytes = 16 << 20
	minDisk   plan.Bytes = 64 << 20
	maxBytes  plan.Bytes = 1 << 50
	maxTime              = 365 * 24 * time.Hour
)

// LimitFields is the evaluated field limits.
type LimitFields struct {
	CPUs   float64
	Memory json.RawMessage // a string or a number
	Disk   json.RawMessage
	Pids   int64
	Time   *string
	Tokens int64
}

func (c *checker) limits(f LimitFields) plan.Limits { return c.limitsAt("", f) }

// limitsAt reads the limits of the sandbox that base describes.
func (c *checker) limitsAt(base diag.Field, f LimitFields) plan.Limits {
	at := base.Key("limits")
	l := plan.Limits{CPUs: f.CPUs, Pids: f.Pids, Tokens: f.Tokens}
	l.Memory = c.sizeLimit(at.Key("memory"), f.Memory, minMemory)
	l.Disk = c.sizeLimit(at.Key("disk"), f.Disk, minDisk)
	if f.Time != nil {
		l.Time = c.duration(at.Key("time"), *f.Time)
	}
	return l
}

// sizeLimit reads a limit that is a size, if it is set.
func (c *checker) sizeLimit(limit diag.Field, raw json.RawMessage, least plan.Bytes) plan.Bytes {
	if raw == nil {
		return 0
	}
	size, ok := c.size(limit, raw)
	if ok && size < least {
		c.report(c.src.AtValue(limit, fmt.Sprintf("%s is %v, and a sandbox needs at least %v", limit, size, least),
			`give it a unit, such as "512MiB" or "4GiB"`))
	}
	return size
}

var bareSize = regexp.MustCompile(`^[\d.]+[KMGT]$`)

var sizePattern = regexp.MustCompile(`^(\d+(?:\.\d+)?)\s*(?:([kmgt])i?)?b?$`)

// size reads a number of bytes, or a string whose unit is a power of 1024.
func (c *checker) size(f diag.Field, raw json.RawMessage) (plan.Bytes, bool) {
	s := string(raw)
	_ = json.Unmarshal(raw, &s) // a number keeps its own text
	// To CUE an unquoted 4G is a power of 1000. Here it means what "4G" does.
	if written := c.written(f); bareSize.MatchString(written) {
		s = written
	}
	m := sizePattern.FindStringSubmatch(strings.ToLower(strings.TrimSpace(s)))
	if m == nil {
		c.report(c.src.AtValue(f, fmt.Sprintf("%s is not a size", raw),
			`write a number and a unit, such as "512MiB" or "1.5GiB"`))
		return 0, false
	}
	n, _ := strconv.ParseFloat(m[1], 64) // out of range gives infinity
	if m[2] != "" {
		n *= float64(int64(1024) << (10 * strings.Index("kmgt", m[2])))
	}
	if n > float64(maxBytes) {
		c.report(c.src.AtValue(f, fmt.Sprintf("%s is more than %v", f, maxBytes), "lower it, or remove it for no limit"))
		return 0, false
	}
	return plan.Bytes(n), true
}

// written returns the value of f as the spec spells it, or "" if it is in another file.
func (c *checker) written(f diag.Field) string {
	at := c.src.Place(f).Value
	if at.File != c.src.File || at.Line > len(c.src.Lines) {
		return ""
	}
	line := c.src.Lines[at.Line-1]
	start := at.Column - 1
	if start+at.Length > len(line) {
		return ""
	}
	return line[start : start+at.Length]
}

var (
	durationPart  = regexp.MustCompile(`^(\d+(?:\.\d+)?)\s*([a-z]+)\s*`)
	durationUnits = map[string]time.Duration{
		"s": time.Second, "sec": time.Second, "second": time.Second,
		"m": time.Minute, "min": time.Minute, "minute": time.Minute,
		"h": time.Hour, "hr": time.Hour, "hour": time.Hour,
		"d": 24 * time.Hour, "day": 24 * time.Hour,
		"ms": time.Millisecond,
	}
)

// duration reads "90m", "1h30m", "2 hours" or "1d".
func (c *checker) duration(f diag.Field, s string) plan.Seconds {
	var total float64
	for rest := strings.ToLower(strings.TrimSpace(s)); ; {
		var unit time.Duration
		m := durationPart.FindStringSubmatch(rest)
		if m != nil {
			unit = cmp.Or(durationUnits[m[2]], durationUnits[strings.TrimSuffix(m[2], "s")])
		}
		if unit == 0 {
			c.report(c.src.AtValue(f, fmt.Sprintf("%q is not a duration", s),
				`write a number and a unit, such as "45s", "90m" or "1h30m"`))
			return 0
		}
		n, _ := strconv.ParseFloat(m[1], 64)
		total += n * unit.Seconds()
		rest = rest[len(m[0]):]
		if rest == "" {
			break
		}
	}
	if total < time.Millisecond.Seconds() || total > maxTime.Seconds() {
		c.report(c.src.AtValue(f, fmt.Sprintf("%s must be more than zero and at most 365 days", f),
			"change it, or remove it for no limit"))
		return 0
	}
	return plan.Seconds(total)
}
