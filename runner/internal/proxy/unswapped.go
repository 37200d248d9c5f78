package proxy

import (
	"bytes"
	"io"
	"net/http"
	"slices"

	"github.com/agentspec/agentspec/runner/audit"
)

// A placeholderWatch notes in the log the placeholders in the text that is written to it.
type placeholderWatch struct {
	x       *exchange
	missing map[string][]byte // the placeholders not yet seen, by their secrets' names
	tail    []byte            // the end of the text so far, in which one may have begun
}

// watchPlaceholders has the log name each of the host's secrets whose placeholder is in the request's URL or body.
// It is not swapped there, so the request will probably fail.
func (x *exchange) watchPlaceholders(r *http.Request) {
	w := &placeholderWatch{x: x, missing: x.p.Vault.PlaceholdersOf(x.host)}
	_, _ = w.Write([]byte(r.RequestURI + "\n"))
	// An agent sends its whole conversation, which holds a placeholder as soon as a command has printed one.
	_, toAgentHost := x.agentRule()
	if len(w.missing) > 0 && !toAgentHost {
		r.Body = struct {
			io.Reader
			io.Closer
		}{io.TeeReader(r.Body, w), r.Body}
	}
}

func (w *placeholderWatch) Write(p []byte) (int, error) {
	w.tail = append(w.tail, p...)
	keep := 0
	for name, placeholder := range w.missing {
		keep = max(keep, len(placeholder)-1)
		if bytes.Contains(w.tail, placeholder) {
			delete(w.missing, name)
			w.x.note(func(e *audit.Entry) { e.Unswapped = slices.Sorted(slices.Values(append(e.Unswapped, name))) })
		}
	}
	w.tail = slices.Delete(w.tail, 0, max(0, len(w.tail)-keep))
	return len(p), nil
}
