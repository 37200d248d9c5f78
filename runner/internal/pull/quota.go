package pull

import (
	"fmt"
	"sync/atomic"

	"github.com/agentspec/agentspec/compiler/plan"
)

// These bound all the pulls of a run together. A pull that fails counts too, and an image in the cache costs no bytes.
const (
	maxPulls    = 128
	maxDownload = 16 << 30
	maxUnpacked = 32 << 30
)

// A quota is what a run's pulls may still use.
type quota struct {
	pulls, download, unpacked allowance
}

func newQuota() *quota {
	return &quota{
		pulls:    allowance{limit: maxPulls, words: fmt.Sprintf("a run can make at most %d pulls", maxPulls)},
		download: allowance{limit: maxDownload, words: fmt.Sprintf("a run can download at most %v of images", plan.Bytes(maxDownload))},
		unpacked: allowance{limit: maxUnpacked, words: fmt.Sprintf("a run's images can unpack to at most %v", plan.Bytes(maxUnpacked))},
	}
}

// Download refuses layers that cannot fit. The carrier counts their bytes as they come.
func (q *quota) Download(bytes int64) error {
	if bytes > q.download.limit-q.download.used.Load() {
		return q.download.exceeded()
	}
	return nil
}

func (q *quota) Write(bytes int64) error { return q.unpacked.take(bytes) }

// An allowance is a total that must not pass its limit.
type allowance struct {
	limit int64
	words string
	used  atomic.Int64
}

// take uses up an amount, or none of it if that is too much.
func (a *allowance) take(amount int64) error {
	for {
		used := a.used.Load()
		if amount > a.limit-used {
			return a.exceeded()
		}
		if a.used.CompareAndSwap(used, used+amount) {
			return nil
		}
	}
}

func (a *allowance) exceeded() *denial {
	return &denial{rule: limitRule, reason: a.words, advice: "Use fewer or smaller images, or start another run."}
}
