package report

import (
	"cmp"
	"encoding/json"
	"io"

	"github.com/agentspec/agentspec/internal/wire/inside"
)

// maxEventBytes leaves room for a tool's input that is a whole file.
const maxEventBytes = 16 << 20

// An event is what an agent gives a hook on its standard input. Each agent sets only some of the fields.
type event struct {
	Prompt string `json:"prompt"`

	// Claude Code, Codex and Gemini CLI have the first spelling, and Copilot the second.
	Tool         string    `json:"tool_name"`
	Input        toolInput `json:"tool_input"`
	CopilotTool  string    `json:"toolName"`
	CopilotInput toolInput `json:"toolArgs"`

	Answer       string `json:"last_assistant_message"`
	GeminiAnswer string `json:"prompt_response"`

	Message          string `json:"message"`
	NotificationType string `json:"notification_type"`
}

// A toolInput holds the arguments that say most about a call.
type toolInput struct {
	Command  string `json:"command"`
	FilePath string `json:"file_path"`
	Path     string `json:"path"`
	URL      string `json:"url"`
	Pattern  string `json:"pattern"`
	Query    string `json:"query"`

	CamelFilePath string `json:"filePath"`
	Description   string `json:"description"`
}

func (in toolInput) subject() string {
	return cmp.Or(in.Command, in.FilePath, in.CamelFilePath, in.URL, in.Pattern, in.Query, in.Path, in.Description)
}

// readEvent returns as much as it understands. The turn has begun or ended even if a later agent words that differently.
func readEvent(r io.Reader) event {
	var e event
	_ = json.NewDecoder(io.LimitReader(r, maxEventBytes)).Decode(&e)
	return e
}

func (e event) report(activity inside.Activity) inside.Report {
	report := inside.Report{Activity: activity}
	switch {
	case activity == inside.Working:
		report.Prompt = e.Prompt
		report.Message = e.step()
	case e.NotificationType != "idle_prompt": // That is a reminder, which must not take the place of the answer.
		report.Message = cmp.Or(e.Answer, e.GeminiAnswer, e.Message)
	}
	return report
}

func (e event) step() string {
	tool := cmp.Or(e.Tool, e.CopilotTool)
	subject := cmp.Or(e.Input.subject(), e.CopilotInput.subject())
	if subject == "" {
		return tool
	}
	return tool + ": " + subject
}
