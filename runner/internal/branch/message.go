package branch

import (
	"strings"

	"github.com/agentspec/agentspec/internal/base/text"
)

const (
	maxSubject = 72
	maxBody    = 8 << 10
)

// defaultMessage words a commit of what the agent did not commit itself.
// The subject is the prompt's first line. The body has the rest, or all of it if the subject had to be cut.
func defaultMessage(prompt, run string) string {
	prompt = strings.TrimSpace(strings.ReplaceAll(prompt, "\r\n", "\n"))
	first, body, _ := strings.Cut(prompt, "\n")
	// Git takes a line that starts with # for a comment when the message is edited.
	subject := strings.Join(strings.Fields(strings.TrimLeft(first, "# \t")), " ")
	if subject == "" {
		subject = "Changes of agentspec run " + run
	}
	if runes := []rune(subject); len(runes) > maxSubject {
		subject = string(runes[:maxSubject-len("...")])
		if space := strings.LastIndex(subject, " "); space > len(subject)/2 {
			subject = subject[:space]
		}
		subject += "..."
		body = prompt
	}
	return strings.TrimSpace(subject + "\n\n" + text.Clip(strings.TrimSpace(body), maxBody))
}

// plainMessage spells out what a terminal would act on.
func plainMessage(message string) string {
	lines := strings.Split(strings.TrimSpace(message), "\n")
	for i := range lines {
		lines[i] = text.Escape(lines[i])
	}
	return strings.Join(lines, "\n") + "\n"
}
