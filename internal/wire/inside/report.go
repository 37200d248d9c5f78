package inside

// ReportHost is where an agent says what it is doing. It posts a [Report] there, in JSON and by way of the proxy,
// which answers itself. No resolver knows the name: see RFC 6761.
const ReportHost = "agentspec.invalid"

// MaxReportText bounds each text of a report, in bytes.
const MaxReportText = 1 << 20

// An Activity is what an agent says that it is doing.
type Activity string

// The activities.
const (
	Working Activity = "working" // It is in a turn.
	Waiting Activity = "waiting" // It waits for the user.
)

// A Report is an agent's word on its turn.
type Report struct {
	Activity Activity `json:"activity"`
	Prompt   string   `json:"prompt,omitempty"`  // Prompt is what it has just been given.
	Message  string   `json:"message,omitempty"` // Message is its next step if it is working, and otherwise its answer or question.
}
