package proxy

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/net/websocket"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/runner/internal/tokens"
	"github.com/agentspec/agentspec/test/testenv"
)

// meteredRig has model.test for its agent's host.
func meteredRig(t *testing.T, limit int64, server http.HandlerFunc, requests ...egress.Request) *rig {
	own := rule("model.test", requests...)
	own.Preset = egress.AgentPreset + "acme"
	r := newRig(t, testenv.ServeTLS(t, server), own)
	r.Tokens = tokens.NewMeter(tokens.Count{}, tokens.NewRunBudget(limit, 0))
	r.Models = tokens.ModelsOf(egress.Rules{own})
	return r
}

func (r *rig) counts(want tokens.Count) {
	r.t.Helper()
	if !testenv.Eventually(func() bool { return r.Tokens.Reading().Count == want }) {
		r.t.Errorf("the count is %+v, want %+v", r.Tokens.Reading().Count, want)
	}
}

const modelCall = "POST /v1/messages HTTP/1.1\r\nHost: model.test\r\nAccept-Encoding: br\r\nContent-Length: 40\r\n\r\n0123456789012345678901234567890123456789"

func TestCallsPastTheBudgetAreRefusedForGood(t *testing.T) {
	var calls atomic.Int32
	r := meteredRig(t, 100, func(w http.ResponseWriter, req *http.Request) {
		calls.Add(1)
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"accepts":%q,"usage":{"input_tokens":50,"cache_read_input_tokens":900,"output_tokens":10}}`, req.Header.Get("Accept-Encoding"))
	}, "* /**")
	for range 2 {
		r.secure("model.test").ask(modelCall).is(http.StatusOK, `"accepts":"identity"`)
	}
	r.counts(tokens.Count{Input: 100, Output: 20, Cached: 1800})
	refused := r.secure("model.test").ask(modelCall).is(http.StatusBadRequest, "has spent its budget of tokens (limits.tokens)")
	if refused.Header.Get("X-Should-Retry") != "false" || calls.Load() != 2 {
		t.Errorf("the server had %d calls, and the refusal has the headers %v", calls.Load(), refused.Header)
	}
	r.send("model.test", "GET /v1/models").is(http.StatusOK, "")
}

// The server sends no more until the client has hung up, so a proxy that held the event back would hang.
func TestAStreamIsNotDelayedAndCountsWhenItIsCut(t *testing.T) {
	r := meteredRig(t, 1000, func(w http.ResponseWriter, req *http.Request) {
		_, _ = io.Copy(io.Discard, req.Body)
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintf(w, "data: {\"choices\":[{\"delta\":{\"content\":%q}}]}\n\n", strings.Repeat("text", 30))
		_ = http.NewResponseController(w).Flush()
		<-req.Context().Done()
	}, "* /**")
	reply, err := r.client(true).Post("https://model.test/v1/chat/completions", "application/json", strings.NewReader(strings.Repeat("word", 20)))
	testenv.Check(t, err)
	_, err = bufio.NewReader(reply.Body).ReadString('\n')
	testenv.Check(t, err)
	reply.Body.Close()
	r.counts(tokens.Count{Input: 20, Output: 30, Estimated: true})
}

func TestCallsOnAWebSocketAreCounted(t *testing.T) {
	var calls atomic.Int32
	r := meteredRig(t, 100, websocket.Server{Handler: func(conn *websocket.Conn) {
		var message string
		for websocket.Message.Receive(conn, &message) == nil {
			calls.Add(1)
			_ = websocket.Message.Send(conn, `{"type":"response.completed","response":{"usage":{"input_tokens":50,"output_tokens":10}}}`)
		}
	}}.ServeHTTP, "* /**")
	config, err := websocket.NewConfig("wss://model.test/v1/responses", "https://model.test")
	testenv.Check(t, err)
	conn, err := websocket.NewClient(config, r.secure("model.test"))
	testenv.Check(t, err)
	for _, want := range []string{"response.completed", "response.completed", "has spent its budget"} {
		testenv.Check(t, websocket.Message.Send(conn, `{"type":"response.create"} `))
		var event string
		testenv.Check(t, websocket.Message.Receive(conn, &event))
		if !strings.Contains(event, want) {
			t.Fatalf("got %s, want %q", event, want)
		}
	}
	r.counts(tokens.Count{Input: 100, Output: 20})
	if calls.Load() != 2 {
		t.Errorf("the server had %d calls", calls.Load())
	}
}

func TestATunnelToAModelIsEstimatedAndCut(t *testing.T) {
	r := meteredRig(t, 5000, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, strings.Repeat("text", 1<<20)) })
	tunnel := r.secure("model.test")
	_, err := io.WriteString(tunnel, modelCall)
	testenv.Check(t, err)
	if got, _ := io.Copy(io.Discard, tunnel); got > 1<<20 || !r.Tokens.Reading().Count.Estimated {
		t.Errorf("%d bytes came through, which count as %+v", got, r.Tokens.Reading().Count)
	}
	r.secure("model.test").ask(modelCall).is(http.StatusBadRequest, "has spent its budget")
}

func TestAnUpgradeHidesNoCallOfAModel(t *testing.T) {
	r := meteredRig(t, 1000, func(w http.ResponseWriter, req *http.Request) {
		fmt.Fprintf(w, "upgrade [%s], extensions [%s]", req.Header.Get("Upgrade"), req.Header.Get("Sec-Websocket-Extensions"))
	}, "* /**")
	const upgrade = "Connection: Upgrade\r\nUpgrade: websocket"
	r.secure("model.test").ask(strings.Replace(modelCall, "Accept-Encoding: br", upgrade, 1)).is(http.StatusOK, "upgrade []")
	r.send("model.test", "GET /v1/responses", upgrade, "Sec-Websocket-Extensions: permessage-deflate").
		is(http.StatusOK, "upgrade [websocket], extensions []")
}

func TestAnyOtherWebSocketToAModelIsEstimatedAndCut(t *testing.T) {
	r := meteredRig(t, 1000, websocket.Server{Handler: func(conn *websocket.Conn) { _, _ = io.Copy(conn, conn) }}.ServeHTTP, "* /**")
	config, err := websocket.NewConfig("wss://model.test/live", "https://model.test")
	testenv.Check(t, err)
	conn, err := websocket.NewClient(config, r.secure("model.test"))
	testenv.Check(t, err)
	message := strings.Repeat("word", 100)
	for i := 0; i < 10 && err == nil; i++ {
		if err = websocket.Message.Send(conn, message); err == nil {
			err = websocket.Message.Receive(conn, &message)
		}
	}
	if reading := r.Tokens.Reading(); err == nil || !reading.Count.Estimated || !reading.Refused {
		t.Errorf("the socket ends with %v, and counts as %+v", err, reading)
	}
}
