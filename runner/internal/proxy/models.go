package proxy

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"strconv"

	"github.com/agentspec/agentspec/runner/internal/tokens"
)

// spentStatus answers a call past a budget. Agents retry a 429, and some take a 403 for a failed login or retry that too.
const spentStatus = http.StatusBadRequest

// beginCall admits a request if it calls a model, and may wait for that. It returns nil for any other request, and for
// a WebSocket, whose calls come later.
func (x *exchange) beginCall(ctx context.Context, out *http.Request) (*tokens.Call, error) {
	if !x.callsModel(out) {
		return nil, nil
	}
	if isHandshake(out) {
		refuseCompression(out.Header)
		return nil, asRefusal(x.p.Tokens.Check())
	}
	// A server may ignore an upgrade, and answer such a request as a call. So it is counted as one, and stays one.
	out.Header.Del("Connection")
	out.Header.Del("Upgrade")
	call, err := x.p.Tokens.Begin(ctx, out)
	return call, asRefusal(err)
}

func isHandshake(r *http.Request) bool {
	return isWebSocket(r.Header) && r.Method == http.MethodGet && r.ContentLength == 0
}

func (x *exchange) callsModel(out *http.Request) bool {
	sends := out.ContentLength != 0 || isWebSocket(out.Header)
	return x.p.Tokens != nil && x.p.Models.IsCall(x.host, out.URL.EscapedPath(), sends)
}

func (x *exchange) isModelHost() bool { return x.p.Tokens != nil && x.p.Models.HasHost(x.host) }

// isPastBudget reports whether the host's calls will be refused. Only on an opened connection can the agent be told why.
func (x *exchange) isPastBudget() bool { return x.isModelHost() && x.p.Tokens.IsSpent() }

// asRefusal makes a denial of a spent budget, and returns any other error as it is.
func asRefusal(err error) error {
	if spent, ok := errors.AsType[*tokens.SpentError](err); ok {
		return &refusal{rule: spent.Rule, reason: spent.Error(), pastBudget: true}
	}
	return err
}

// spentBody returns an error that the clients of Anthropic, OpenAI and Google all read, as a reply or as an event.
func spentBody(r *refusal) []byte {
	type detail struct {
		Type    string `json:"type"`
		Status  string `json:"status"`
		Message string `json:"message"`
	}
	message := "agentspec: " + r.reason + " (" + r.rule + "). Retrying will not help. The work so far is kept, and only the user can raise the budget."
	body, _ := json.Marshal(struct { // Plain values cannot fail.
		Type   string `json:"type"`
		Status int    `json:"status"`
		Error  detail `json:"error"`
	}{"error", spentStatus, detail{Type: "invalid_request_error", Status: "FAILED_PRECONDITION", Message: message}})
	return body
}

// answerSpent logs and answers a request if err is a spent budget, and reports whether it is.
func (x *exchange) answerSpent(w http.ResponseWriter, r *http.Request, err error) bool {
	refused, ok := errors.AsType[*refusal](err)
	if !ok || !refused.pastBudget {
		return false
	}
	x.refuse(refused)
	// A client that is cut off while it sends would see a broken connection, and retry.
	_, _ = io.CopyN(io.Discard, r.Body, maxDrained)
	body := spentBody(refused)
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.Header().Set("X-Should-Retry", "false")
	w.WriteHeader(spentStatus)
	_, _ = flushing{w}.Write(body)
	return true
}

// maxDrained is more than the vendors take in one request.
const maxDrained = 64 << 20

// estimateTunnel has a tunnel's traffic counted, if it leads to a model's host.
func (x *exchange) estimateTunnel(server io.ReadWriteCloser) io.ReadWriteCloser {
	if !x.isModelHost() {
		return server
	}
	return estimated{server, x.p.Tokens}
}

// An estimated connection leads to a model, and cannot be read. Its bytes count, and none passes once a budget is spent.
type estimated struct {
	io.ReadWriteCloser
	meter *tokens.Meter
}

func (e estimated) Read(p []byte) (int, error) {
	n, err := e.ReadWriteCloser.Read(p)
	if spent := e.meter.EstimateReceived(n); spent != nil {
		return 0, asRefusal(spent)
	}
	return n, err
}

func (e estimated) Write(p []byte) (int, error) {
	if spent := e.meter.EstimateSent(len(p)); spent != nil {
		return 0, asRefusal(spent)
	}
	return e.ReadWriteCloser.Write(p)
}

func (e estimated) CloseWrite() error { return closeWrite(e.ReadWriteCloser) }

// NetConn is as that of [counted].
func (e estimated) NetConn() net.Conn {
	if wrapper, ok := e.ReadWriteCloser.(interface{ NetConn() net.Conn }); ok {
		return wrapper.NetConn()
	}
	return nil
}
