// Package audit describes what a sandbox tried to reach, and what was decided. A run's
// entries come from the Log method of runner.Run, and as JSON from  agentspec log --json.
package audit

import "time"

// A Verdict is what was decided.
type Verdict string

// The verdicts.
const (
	Allow Verdict = "allow"
	Deny  Verdict = "deny"
)

// The methods of entries that are not HTTP requests.
const (
	Connect = "CONNECT" // a tunnel through the proxy's port
	TCP     = "TCP"     // a connection to an address from the guest's DNS
	DNS     = "DNS"     // a look-up that was refused
	Pull    = "PULL"    // an image for a container, whose name and version are the path
)

// Container is the method of an entry that is no request, but a container's new state.
const Container = "CONTAINER"

// A Phase is a part of a run that comes before its command, and has egress of its own.
type Phase string

// The phases, named as in the spec.
const (
	Setup   Phase = "setup"
	Prepare Phase = "prepare"
)

// An Entry is one decision, and what came of it. Its texts come from the sandbox, with
// secrets masked: escape them for a terminal or a page.
type Entry struct {
	Version  int       `json:"version"`           // of the format
	ID       int64     `json:"id"`                // of the request or connection, within its run
	Time     time.Time `json:"time"`              // when that began
	Service  string    `json:"service,omitempty"` // that made it; empty for the agent's sandbox
	Host     string    `json:"host"`              // as the sandbox named it
	Port     uint16    `json:"port"`              // 0 for a look-up
	Method   string    `json:"method"`            // of HTTP, or [Connect], [TCP], [DNS] or [Pull]
	Path     string    `json:"path,omitempty"`    // without the query
	Verdict  Verdict   `json:"verdict"`           // an allowed request may still have failed
	Rule     string    `json:"rule"`              // that decided it
	Reason   string    `json:"reason,omitempty"`  // for a denial, or for an allowed request that failed
	Fix      string    `json:"fix,omitempty"`     // the line of a spec that would allow it
	Command  string    `json:"command,omitempty"` // or the command that would
	Status   int       `json:"status,omitempty"`  // of the HTTP reply
	Secrets  []string  `json:"secrets,omitempty"` // the names of those that were swapped in
	Sent     int64     `json:"sent"`              // bytes
	Received int64     `json:"received"`          // bytes
	Open     bool      `json:"open,omitempty"`    // it is still going on; a later entry with this ID ends it

	// Phase is empty unless setup or prepare made the request.
	Phase Phase `json:"phase,omitempty"`
	// Grant is set if the agent was denied for want of a rule. It is the least that  agentspec allow  takes
	// and that would let the request pass: a URL to read, or HOST[:PORT].
	Grant string `json:"grant,omitempty"`
	// Held says, of an entry that is open, that the request waits for the user's answer.
	Held bool `json:"held,omitempty"`

	// Specific says, of a denial, that more than its host, method and path decided it: a repository, a GraphQL operation
	// or a cloud's login. Only Fix allows it as narrowly.
	Specific bool `json:"specific,omitempty"`
	// SentOn is the host to which Host sent the request on: the proxy went there, or let the sandbox go there once.
	SentOn string `json:"sentOn,omitempty"`

	// Unswapped names the secrets whose placeholders were in the URL or the body, and so were sent as they are.
	Unswapped []string `json:"unswapped,omitempty"`

	// Container names the one that made the request or, if the method is [Container], the one that the rest describes.
	// Image is set for that method, and for [Pull].
	Container string `json:"container,omitempty"`
	Image     string `json:"image,omitempty"`
	State     string `json:"state,omitempty"` // "created", "running", "exited" or "removed"
	Exit      *int   `json:"exit,omitempty"`  // the status of one that has exited
}
