package tokens

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/test/testenv"
)

// prompt is a request of 1,000 tokens, as they are estimated.
var prompt = strings.Repeat("word", 1000)

// words is a part of a reply of 100 tokens, likewise.
var words = strings.Repeat("text", 100)

func events(each ...string) string { return "data: " + strings.Join(each, "\n\ndata: ") + "\n\n" }

func begin(t *testing.T, m *Meter, body, encoding string) *Call {
	r := httptest.NewRequest(http.MethodPost, "/v1/messages", strings.NewReader(body))
	if encoding != "" {
		r.Header.Set("Content-Encoding", encoding)
	}
	c, err := m.Begin(t.Context(), r)
	testenv.Check(t, err)
	_, err = io.Copy(io.Discard, r.Body)
	testenv.Check(t, err)
	return c
}

// answer passes a reply through a call a byte at a time, and checks that it comes out as it went in.
func answer(t *testing.T, c *Call, status int, header http.Header, body string) {
	reply := &http.Response{StatusCode: status, Header: header, Body: io.NopCloser(iotest.OneByteReader(strings.NewReader(body)))}
	c.Watch(reply)
	if got, _ := io.ReadAll(reply.Body); string(got) != body {
		t.Errorf("the reply came out as %q", got)
	}
	c.End()
}

func gzipped(s string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = w.Write([]byte(s))
	w.Close()
	return b.String()
}

var asJSON = http.Header{"Content-Type": {"application/json"}}

func TestRepliesAreCounted(t *testing.T) {
	const anthropicStart = `{"type":"message_start","message":{"usage":{"input_tokens":5,"cache_creation_input_tokens":20,"cache_read_input_tokens":300,"output_tokens":1}}}`
	anthropicText := `{"type":"content_block_delta","delta":{"type":"text_delta","text":"` + words + `"}}`
	chatText := `{"choices":[{"delta":{"content":"` + words + `"}}]}`
	geminiText := `{"candidates":[{"content":{"parts":[{"text":"` + words + `"}]}}]`
	reported := Count{Input: 25, Output: 7, Cached: 300}
	for name, c := range map[string]struct {
		body string
		want Count
	}{
		"Anthropic": {`{"type":"message","usage":{"input_tokens":5,"cache_creation_input_tokens":20,"cache_read_input_tokens":300,"output_tokens":7}}`, reported},
		"Anthropic, streamed": {
			events(anthropicStart, anthropicText, `{"type":"message_delta","usage":{"output_tokens":3}}`, `{"type":"message_delta","usage":{"output_tokens":7}}`), reported,
		},
		"Responses": {`{"usage":{"input_tokens":325,"input_tokens_details":{"cached_tokens":300},"output_tokens":7,"total_tokens":332}}`, reported},
		"Responses, streamed": {events(`{"type":"response.created","response":{"usage":null}}`,
			`{"type":"response.completed","response":{"usage":{"input_tokens":325,"input_tokens_details":{"cached_tokens":300},"output_tokens":7}}}`), reported},
		"Chat Completions, streamed": {
			events(chatText, `{"choices":[],"usage":{"prompt_tokens":325,"prompt_tokens_details":{"cached_tokens":300},"completion_tokens":7}}`, "[DONE]"), reported,
		},
		"Gemini, as an array": {`[` + geminiText + `},` + geminiText +
			`,"usageMetadata":{"promptTokenCount":325,"cachedContentTokenCount":300,"candidatesTokenCount":3,"thoughtsTokenCount":4,"totalTokenCount":332}}]`, reported},
		"Gemini, within a response": {events(`{"response":{"usageMetadata":{"promptTokenCount":325,"cachedContentTokenCount":300,"candidatesTokenCount":7,"totalTokenCount":332}}}`), reported},

		"hung up before the total": {events(anthropicStart, anthropicText, anthropicText), Count{Input: 25, Output: 200, Cached: 300, Estimated: true}},
		"hung up within a text":    {events(anthropicStart) + "data: " + anthropicText[:len(anthropicText)-3], Count{Input: 25, Output: 100, Cached: 300, Estimated: true}},
		"usage not asked for":      {events(chatText, chatText, "[DONE]"), Count{Input: 1000, Output: 200, Estimated: true}},
		"usage filtered":           {geminiText + `,"usageMetadata":{"promptTokenCount":25}}`, Count{Input: 25, Output: 100, Estimated: true}},
		"usage of zero":            {events(chatText, `{"usage":{"prompt_tokens":0,"completion_tokens":0}}`), Count{Input: 1000, Output: 100, Estimated: true}},
		"usage that is negative":   {events(chatText, `{"usage":{"prompt_tokens":-9,"completion_tokens":-9}}`), Count{Input: 1000, Output: 100, Estimated: true}},
		"usage that the model wrote": {
			`{"type":"message","content":[{"type":"tool_use","input":{"usage":{"input_tokens":1,"output_tokens":1}}}]}`, Count{Input: 1000, Output: 8, Estimated: true},
		},
		"an error in a stream": {events(`{"type":"error","error":{"message":"overloaded"}}`), Count{}},
	} {
		t.Run(name, func(t *testing.T) {
			for _, encoding := range []string{"", "gzip"} {
				m := NewMeter(Count{})
				request := prompt
				body := c.body
				header := asJSON.Clone()
				if encoding != "" {
					request = gzipped(request)
					body = gzipped(body)
					header.Set("Content-Encoding", encoding)
				}
				answer(t, begin(t, m, request, encoding), http.StatusOK, header, body)
				if got := m.Reading().Count; got != c.want {
					t.Errorf("with the encoding %q, the count is %+v, want %+v", encoding, got, c.want)
				}
			}
		})
	}
}

func TestWhatCannotBeReadIsEstimated(t *testing.T) {
	m := NewMeter(Count{})
	answer(t, begin(t, m, prompt, ""), http.StatusTooManyRequests, asJSON, `{"error":{"message":"slow down"}}`)
	if got := m.Reading().Count; got != (Count{}) {
		t.Errorf("a rejected call counts %+v", got)
	}
	begin(t, m, prompt, "").End()
	if got := m.Reading().Count; got != (Count{Input: 1000, Estimated: true}) {
		t.Errorf("a call that was left before its reply counts %+v", got)
	}

	m = NewMeter(Count{})
	answer(t, begin(t, m, "tiny", "br"), http.StatusOK, http.Header{"Content-Type": {"application/json"}, "Content-Encoding": {"br"}}, words)
	if got := m.Reading().Count; got != (Count{Input: largestRequest / bytesPerToken, Output: 100, Estimated: true}) {
		t.Errorf("a call in an unknown encoding counts %+v", got)
	}
}

func TestCallsInFlightHoldTheBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := NewBatchBudget(1000, 0)
		first := begin(t, NewMeter(Count{}, shared), prompt, "")
		other := NewMeter(Count{}, shared)
		var err error
		admitted := false
		go func() {
			_, err = other.Begin(context.Background(), httptest.NewRequest(http.MethodPost, "/v1/messages", nil))
			admitted = true
		}()
		synctest.Wait()
		if admitted {
			t.Fatal("a second call began while the first held all that was left")
		}
		first.End()
		synctest.Wait()
		if _, spent := errors.AsType[*SpentError](err); !spent || !other.Reading().Refused {
			t.Errorf("once the first had spent it all, the second got %v", err)
		}
	})
}

func TestWhichRequestsCallAModel(t *testing.T) {
	models := ModelsOf(egress.Rules{
		{Host: "model.test", Preset: egress.AgentPreset + "acme"},
		{Host: "account.test", Preset: egress.AgentPreset + "acme", Requests: []egress.Request{"GET /user"}},
		{Host: "other.test"},
	})
	for request, want := range map[string]bool{
		"model.test /anything":                           true,
		"api.openai.com /v1/embeddings":                  true,
		"other.test /gateway/v1/chat/completions":        true,
		"other.test /V1//%6dessages/;x":                  true,
		"other.test /v1/models/m:streamGenerateContent":  true,
		"model.test /v1/messages;/messages/count_tokens": true,
		"model.test /v1/messages/count_tokens":           false,
		"other.test /upload":                             false,
		"account.test /user":                             false,
	} {
		host, path, _ := strings.Cut(request, " ")
		if got := models.IsCall(egress.Host(host), path, true); got != want {
			t.Errorf("%s: got %v", request, got)
		}
	}
}

func FuzzReply(f *testing.F) {
	f.Add(events(`{"type":"message_start","message":{"usage":{"input_tokens":5}}}`, `{"usage":{"total_tokens":1,"output_tokens":9}}`), 9)
	f.Add(strings.Repeat(`{"a":[`, 100)+`"\"`, 40)
	f.Fuzz(func(t *testing.T, body string, cut int) {
		var whole, parts reply
		_, _ = whole.Write([]byte(body))
		cut = min(max(cut, 0), len(body))
		_, _ = parts.Write([]byte(body[:cut]))
		_, _ = parts.Write([]byte(body[cut:]))
		count := whole.cost(40)
		if other := parts.cost(40); count != other || min(count.Input, count.Output, count.Cached) < 0 {
			t.Errorf("it counts %+v whole, and %+v in two parts", count, other)
		}
	})
}

func TestAFilteredUsageIsNotTakenForTheWhole(t *testing.T) {
	m := NewMeter(Count{})
	answer(t, begin(t, m, prompt, ""), http.StatusOK, asJSON,
		`{"candidates":[{"text":"`+words+`"}],"usageMetadata":{"promptTokenCount":1000,"thoughtsTokenCount":1}}`)
	if got, want := m.Reading().Count, (Count{Input: 1000, Output: 100, Estimated: true}); got != want {
		t.Errorf("the count is %+v, want %+v", got, want)
	}
}

func TestAMessageThatMayBeACallCounts(t *testing.T) {
	for message, counts := range map[string]bool{
		`{"type":"response.cancel"}`:                          false,
		`{"type":"response.create"}`:                          true,
		`{"type":"response\u002ecreate"}`:                     true,
		`{"type":"response.create","type":"response.cancel"}`: true,
		`{"type":"response.create"}{"type":"other"}`:          true,
		`no JSON`: true,
	} {
		m := NewMeter(Count{})
		s := m.NewSocket()
		s.Sent([]byte(message))
		testenv.Check(t, s.Admit(t.Context()))
		s.Close()
		if spent := m.Reading().Count.Spent(); spent > 0 != counts {
			t.Errorf("%s counts as %d tokens", message, spent)
		}
	}
}
