package agents

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/net/websocket"

	"github.com/agentspec/agentspec/runner"
	"github.com/agentspec/agentspec/test/testenv"
)

// What the stand-in's model does: it has the shell run toolCommand, once in a conversation, and otherwise says farewell.
const (
	toolCommand = "sh task.sh"
	callID      = "call_standin"
	farewell    = "All done here."
)

// A vendor speaks the streaming protocols of Anthropic, OpenAI and Google, on port 443 of a loopback address.
type vendor struct {
	address string

	mu       sync.Mutex
	requests []request
	reported runner.Tokens // in all of its replies
}

// Each reply reports these figures, which each vendor divides among its fields in its own way.
var usage = runner.Tokens{Input: 1300, Output: 70, Cached: 9000}

const (
	anthropicUsage = `{"input_tokens":1000,"cache_creation_input_tokens":300,"cache_read_input_tokens":9000,"output_tokens":1}`
	anthropicTotal = `{"output_tokens":70}`
	openAIUsage    = `{"input_tokens":10300,"input_tokens_details":{"cached_tokens":9000},` +
		`"output_tokens":70,"output_tokens_details":{"reasoning_tokens":20},"total_tokens":10370}`
	googleUsage = `{"promptTokenCount":10300,"cachedContentTokenCount":9000,"candidatesTokenCount":50,"thoughtsTokenCount":20,"totalTokenCount":10370}`
)

func (v *vendor) charge() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.reported.Input += usage.Input
	v.reported.Output += usage.Output
	v.reported.Cached += usage.Cached
}

func (v *vendor) total() runner.Tokens {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.reported
}

type request struct{ route, key, body string }

var lastAddress atomic.Int32

func newVendor(t *testing.T) *vendor {
	v := &vendor{address: fmt.Sprint("127.0.1.", lastAddress.Add(1))}
	listener, err := net.Listen("tcp", v.address+":443")
	testenv.Check(t, err)
	testenv.ServeTLSOn(t, listener, v.serve)
	return v
}

func (v *vendor) note(r *http.Request, body string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	key := cmp.Or(r.Header.Get("X-Api-Key"), r.Header.Get("X-Goog-Api-Key"), strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
	if signed, isAWS := strings.CutPrefix(key, "AWS4-HMAC-SHA256 Credential="); isAWS {
		key, _, _ = strings.Cut(signed, "/")
	}
	if account := r.Header.Get("Chatgpt-Account-Id"); account != "" {
		key += " for " + account
	}
	v.requests = append(v.requests, request{r.Method + " " + r.Host + r.URL.Path, key, body})
}

// saw reports whether one request had the key and all of texts.
func (v *vendor) saw(key string, texts ...string) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return slices.ContainsFunc(v.requests, func(r request) bool {
		return r.key == key && !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(r.body, text) })
	})
}

func (v *vendor) serve(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Upgrade") != "" {
		websocket.Server{Handler: func(conn *websocket.Conn) {
			var body string
			for websocket.Message.Receive(conn, &body) == nil {
				v.note(r, body)
				v.charge()
				for _, event := range openAI(body) {
					_ = websocket.Message.Send(conn, event)
				}
			}
		}}.ServeHTTP(w, r)
		return
	}
	data, _ := io.ReadAll(r.Body)
	body := string(data)
	v.note(r, body)
	var events []string
	switch p := r.URL.Path; {
	case strings.HasSuffix(p, "/v1/messages") || strings.HasSuffix(p, ":streamRawPredict"):
		events = anthropic(body)
	case github[p] != "":
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, github[p])
		return
	case strings.HasSuffix(p, "/responses"):
		events = openAI(body)
	case strings.HasSuffix(p, "/chat/completions"):
		events = chat(body)
	case strings.HasSuffix(p, "/invoke-with-response-stream"):
		v.charge()
		streamAsBedrock(w, anthropic(body))
		return
	case p == "/inference-profiles":
		fmt.Fprint(w, `{"inferenceProfileSummaries":[]}`)
		return
	case strings.HasSuffix(p, ":streamGenerateContent"):
		events = []string{google(body)}
	case strings.HasSuffix(p, ":generateContent"): // it asks which model suits the task
		v.charge()
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, googleReply, `{"text":"{\"complexity_reasoning\":\"easy\",\"complexity_score\":1}"}`)
		return
	default:
		http.NotFound(w, r)
		return
	}
	v.charge()
	stream(w, events)
}

func stream(w http.ResponseWriter, events []string) {
	w.Header().Set("Content-Type", "text/event-stream")
	for _, event := range events {
		var head struct{ Type string }
		if _ = json.Unmarshal([]byte(event), &head); head.Type != "" {
			fmt.Fprintf(w, "event: %s\n", head.Type)
		}
		fmt.Fprintf(w, "data: %s\n\n", event)
		_ = http.NewResponseController(w).Flush()
	}
}

// streamAsBedrock wraps each event in a frame of AWS's event stream.
func streamAsBedrock(w http.ResponseWriter, events []string) {
	w.Header().Set("Content-Type", "application/vnd.amazon.eventstream")
	const headers = "\x0b:event-type\x07\x00\x05chunk\x0d:message-type\x07\x00\x05event"
	for _, event := range events {
		payload := `{"bytes":"` + base64.StdEncoding.EncodeToString([]byte(event)) + `"}`
		frame := binary.BigEndian.AppendUint32(nil, uint32(16+len(headers)+len(payload)))
		frame = binary.BigEndian.AppendUint32(frame, uint32(len(headers)))
		frame = append(binary.BigEndian.AppendUint32(frame, crc32.ChecksumIEEE(frame)), headers+payload...)
		_, _ = w.Write(binary.BigEndian.AppendUint32(frame, crc32.ChecksumIEEE(frame)))
	}
}

// chat answers in OpenAI's older protocol, which gateways and servers of local models speak.
func chat(body string) []string {
	delta, stop := fmt.Sprintf(`{"role":"assistant","content":%q}`, farewell), "stop"
	if tool := toolToCall(body, "bash"); tool != "" {
		delta = fmt.Sprintf(`{"role":"assistant","tool_calls":[{"index":0,"id":%q,"type":"function","function":{"name":%q,"arguments":%q}}]}`, callID, tool, toolInput)
		stop = "tool_calls"
	}
	const chunk = `{"id":"chat","object":"chat.completion.chunk","created":1,"model":"stand-in","choices":[%s]%s}`
	return []string{
		fmt.Sprintf(chunk, `{"index":0,"delta":`+delta+`}`, ""),
		fmt.Sprintf(chunk, `{"index":0,"delta":{},"finish_reason":"`+stop+`"}`, ""),
		fmt.Sprintf(chunk, "", `,"usage":{"prompt_tokens":10300,"prompt_tokens_details":{"cached_tokens":9000},"completion_tokens":70,"total_tokens":10370}`),
		"[DONE]",
	}
}

// toolToCall returns the first of names that a request offers, unless the conversation has had its call.
func toolToCall(body string, names ...string) string {
	for _, name := range names {
		if strings.Contains(body, `"name":"`+name+`"`) && !strings.Contains(body, callID) && !strings.Contains(body, toolCommand) {
			return name
		}
	}
	return ""
}

const toolInput = `{"command":"` + toolCommand + `","description":"Do the task"}`

func anthropic(body string) []string {
	return anthropicReply(callID, toolToCall(body, "Bash", "bash"), toolInput)
}

// anthropicReply calls a tool or, with none, says farewell.
func anthropicReply(id, tool, input string) []string {
	block, delta, stop := `{"type":"text","text":""}`, fmt.Sprintf(`{"type":"text_delta","text":%q}`, farewell), "end_turn"
	if tool != "" {
		block = fmt.Sprintf(`{"type":"tool_use","id":%q,"name":%q,"input":{}}`, id, tool)
		delta, stop = fmt.Sprintf(`{"type":"input_json_delta","partial_json":%q}`, input), "tool_use"
	}
	return []string{
		`{"type":"message_start","message":{"id":"msg_` + rand.Text() + `","type":"message","role":"assistant","model":"stand-in","content":[],"usage":` + anthropicUsage + `}}`,
		`{"type":"content_block_start","index":0,"content_block":` + block + `}`,
		`{"type":"content_block_delta","index":0,"delta":` + delta + `}`,
		`{"type":"content_block_stop","index":0}`,
		`{"type":"message_delta","delta":{"stop_reason":"` + stop + `"},"usage":` + anthropicTotal + `}`,
		`{"type":"message_stop"}`,
	}
}

func openAI(body string) []string {
	id := rand.Text()
	events := []string{`{"type":"response.created","response":{"id":"` + id + `"}}`}
	item := fmt.Sprintf(`{"type":"message","id":"msg_%s","role":"assistant","content":[{"type":"output_text","text":%q}]}`, id, farewell)
	if !strings.Contains(body, callID) { // on a WebSocket, only the first request lists the tools
		item = fmt.Sprintf(`{"type":"function_call","call_id":%q,"name":"exec_command","arguments":%q}`, callID, `{"cmd":"`+toolCommand+`","yield_time_ms":30000}`)
	}
	if !strings.Contains(body, `"generate":false`) {
		events = append(events, `{"type":"response.output_item.done","output_index":0,"item":`+item+`}`)
	}
	return append(events, `{"type":"response.completed","response":{"id":"`+id+`","usage":`+openAIUsage+`}}`)
}

// github is enough of an account for Copilot, whose one model speaks Anthropic's protocol.
var github = map[string]string{
	"/user":                  `{"login":"test","id":1}`,
	"/copilot_internal/user": `{"login":"test","copilot_plan":"individual","chat_enabled":true,"cli_enabled":true,"endpoints":{"api":"https://api.individual.githubcopilot.com"}}`,
	"/models": `{"data":[{"id":"claude-sonnet-4.6","name":"Stand-in","vendor":"Anthropic","model_picker_enabled":true,"policy":{"state":"enabled"},"supported_endpoints":["/v1/messages"],
		"capabilities":{"type":"chat","family":"claude-sonnet-4.6","supports":{"streaming":true,"tool_calls":true},"limits":{"max_context_window_tokens":200000,"max_prompt_tokens":128000,"max_output_tokens":64000}}}]}`,
}

const googleReply = `{"candidates":[{"content":{"role":"model","parts":[%s]},"finishReason":"STOP"}],"usageMetadata":` + googleUsage + `}`

func google(body string) string {
	if tool := toolToCall(body, "run_shell_command"); tool != "" {
		return fmt.Sprintf(googleReply, fmt.Sprintf(`{"functionCall":{"name":%q,"args":%s}}`, tool, toolInput))
	}
	return fmt.Sprintf(googleReply, fmt.Sprintf(`{"text":%q}`, farewell))
}
