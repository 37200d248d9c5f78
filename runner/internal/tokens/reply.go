package tokens

import "strings"

// A reply is what is known so far of the answer to one call. Its body is written to it.
type reply struct {
	rejected bool  // by its status, and so is not charged for
	opaque   bool  // it is not known to be JSON
	whole    bool  // its body has been read to the end
	received int64 // bytes, as they came

	scanner scanner
	decoded int64 // bytes
	events  int64
	failed  bool // an event has said so

	usage    usage
	standing standing
	stopped  bool // the model has, with no text since

	// These are estimates of the output. A stream of Responses has its text in parts, and then again as whole items.
	inParts, inItems int64
}

// A standing says how far a reply's usage can be taken for that of the whole call.
type standing int

const (
	partial standing = iota // There is none, or it lacks the output.
	running                 // It is the total so far, and so is final if the reply ends here.
	final
)

func (r *reply) Write(p []byte) (int, error) {
	r.decoded += int64(len(p))
	r.scanner.scan(p, r.add)
	return len(p), nil
}

func (r *reply) add(e event) {
	r.events++
	r.stopped = e.stopped || r.stopped && e.text == 0
	switch {
	case e.kind == "error":
		r.failed = true
	case e.kind == "response.output_item.done":
		r.inItems += estimate(e.text)
	case strings.HasPrefix(e.kind, "response.") && !strings.HasSuffix(e.kind, ".delta"): // It repeats the request or the text.
	case e.text > 0:
		r.inParts += estimate(e.text)
		if e.kind == "" { // Without types of event, only the text shows that the model has gone on since its last report.
			r.standing = partial
		}
	}

	report, ok := parseReport(e.usage)
	if !ok {
		return
	}
	r.usage = r.usage.updated(report.usage())
	switch {
	case e.kind == "message_start" || report.isFiltered():
		r.standing = partial
	case report.isRunning() && !r.stopped:
		r.standing = running
	default:
		r.standing = final
	}
}

// cost returns what the reply reports, with an estimate for what it does not. requestSize is in bytes.
func (r *reply) cost(requestSize int64) Count {
	if len(r.scanner.levels) > 0 {
		r.add(r.scanner.take())
	}
	count := r.usage.count()
	output := max(r.inParts, r.inItems)
	if count == (Count{}) && (r.rejected || r.failed && output == 0) {
		return count
	}
	isFinal := r.standing == final || r.standing == running && r.whole
	if !isFinal && (r.opaque || r.events == 0) {
		output = estimate(max(r.received, r.decoded))
	}
	if isFinal && count == (Count{}) && output == 0 {
		return count
	}

	if count.Input == 0 && count.Cached == 0 {
		count.Input = estimate(requestSize)
		count.Estimated = true
	}
	// Some gateways report zeros for what they do not know.
	if !isFinal || count.Output == 0 && output > 0 {
		count.Output = max(count.Output, output)
		count.Estimated = true
	}
	if count == (Count{Estimated: true}) { // Nothing was sent.
		return Count{}
	}
	return count
}
