package plan

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Limits bound a run. Zero means no limit.
type Limits struct {
	CPUs   float64 `json:"cpus,omitempty"`
	Memory Bytes   `json:"memory,omitempty"`
	Pids   int64   `json:"pids,omitempty"`
	Disk   Bytes   `json:"disk,omitempty"`
	Time   Seconds `json:"time,omitempty"`
	Tokens int64   `json:"tokens,omitempty"`
}

// These are the resources of a virtual machine if the spec sets no limit.
const (
	MachineCPUs         = 2
	MachineMemory Bytes = 2 << 30
	MachineDisk   Bytes = 32 << 30
)

// AllLimits lists the limits that there are.
func AllLimits() []Requirement { return []Requirement{CPUs, Memory, Pids, Disk, Time, Tokens} }

// Requirements lists the limits that are set.
func (l Limits) Requirements() []Requirement {
	var set []Requirement
	for _, f := range AllLimits() {
		if l.Describe(f) != "" {
			set = append(set, f)
		}
	}
	return set
}

// Value returns one limit as a number: of cores, bytes, processes, seconds or tokens. It is 0 if that is not set.
func (l Limits) Value(f Requirement) float64 {
	switch f {
	case CPUs:
		return l.CPUs
	case Memory:
		return float64(l.Memory)
	case Pids:
		return float64(l.Pids)
	case Disk:
		return float64(l.Disk)
	case Time:
		return float64(l.Time)
	case Tokens:
		return float64(l.Tokens)
	}
	return 0
}

// Describe returns the value of one limit, or "" if it is not set.
func (l Limits) Describe(f Requirement) string {
	switch {
	case f == CPUs && l.CPUs > 0:
		return strconv.FormatFloat(l.CPUs, 'f', -1, 64)
	case f == Memory && l.Memory > 0:
		return l.Memory.String()
	case f == Pids && l.Pids > 0:
		return strconv.FormatInt(l.Pids, 10)
	case f == Disk && l.Disk > 0:
		return l.Disk.String()
	case f == Time && l.Time > 0:
		return l.Time.String()
	case f == Tokens && l.Tokens > 0:
		return strconv.FormatInt(l.Tokens, 10)
	}
	return ""
}

// Bytes is a size.
type Bytes int64

// String is exact: it uses the largest unit that divides b.
func (b Bytes) String() string {
	n := int64(b)
	unit := "B"
	for _, next := range []string{"KiB", "MiB", "GiB", "TiB"} {
		if n == 0 || n%1024 != 0 {
			break
		}
		n /= 1024
		unit = next
	}
	return fmt.Sprintf("%d%s", n, unit)
}

// Seconds is a length of time.
type Seconds float64

// Duration returns the same length as a [time.Duration].
func (s Seconds) Duration() time.Duration { return time.Duration(float64(s) * float64(time.Second)) }

// String spells s as a spec would: "45s", "1h30m".
func (s Seconds) String() string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(s.Duration().String())
}
