package wording

import (
	"fmt"
	"strings"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/runner/audit"
)

// Request words what an entry of the log is about. It is not escaped.
func Request(e audit.Entry) string {
	words := e.Method + " " + e.Host
	if e.Method == audit.Pull && e.Port == egress.HTTPSPort { // An image is spelled as in a spec.
		words += e.Path
	} else if e.Port != 0 {
		words += fmt.Sprintf(":%d%s", e.Port, e.Path)
	}
	if e.Phase != "" {
		words += " from " + string(e.Phase)
	}
	if e.Service != "" {
		words += " from service " + e.Service
	}
	if e.Container != "" {
		words += " from container " + e.Container
	}
	return words
}

// Entry words an entry of the log as one line. It is not escaped.
func Entry(e audit.Entry) string {
	if e.Method == audit.Container {
		return containerLine(e)
	}
	verdict := string(e.Verdict)
	if e.Held {
		verdict = "held"
	}
	words := []string{e.Time.Local().Format("15:04:05"), fmt.Sprintf("%-5s", verdict), Request(e)}
	if e.Status != 0 && e.Verdict == audit.Allow {
		words = append(words, fmt.Sprint(e.Status))
	}
	if e.Open && !e.Held {
		words = append(words, "still open")
	} else if e.Sent+e.Received > 0 {
		words = append(words, fmt.Sprintf("sent %s, received %s", text.Size(e.Sent), text.Size(e.Received)))
	}
	if e.SentOn != "" {
		words = append(words, "sent on to "+e.SentOn)
	}
	if len(e.Secrets) > 0 {
		words = append(words, "with "+text.Join(e.Secrets, "and"))
	}
	if len(e.Unswapped) > 0 {
		words = append(words, "with only the placeholder of "+text.Join(e.Unswapped, "and")+" in its URL or body")
	}
	if e.Reason != "" {
		words = append(words, e.Reason)
	}
	return strings.Join(append(words, "("+e.Rule+")"), "  ")
}

// Container words the state of one.
func Container(state string, exit *int) string {
	if exit == nil {
		return state
	}
	return fmt.Sprintf("%s (%d)", state, *exit)
}

// containerLine is [Entry] for a container's new state.
func containerLine(e audit.Entry) string {
	at := e.Time.Local().Format("15:04:05")
	return fmt.Sprintf("%s  container %s  %s  %s", at, e.Container, Container(e.State, e.Exit), e.Image)
}
