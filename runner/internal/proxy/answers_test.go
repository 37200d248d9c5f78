package proxy

import (
	"context"
	"io"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"testing"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/runner/internal/answers"
	"github.com/agentspec/agentspec/test/testenv"
)

// answering returns where a test puts what the user has said.
func (r *rig) answering() *atomic.Pointer[answers.Set] {
	var said atomic.Pointer[answers.Set]
	said.Store(&answers.Set{})
	r.Run = "3"
	r.Answers = func() answers.Set { return *said.Load() }
	return &said
}

func TestTakingAHostBackCutsItsConnections(t *testing.T) {
	r := newRig(t, testenv.ServeTCP(t, func(conn *net.TCPConn) { _, _ = io.Copy(conn, conn) }),
		egress.Rule{Host: "*.db.test", Ports: []uint16{5432}})
	said := r.answering()
	echoes := func(w wire) bool {
		_, _ = io.WriteString(w, "\x00ping\n")
		line, _ := w.ReadString('\n')
		return line == "\x00ping\n"
	}
	taken, _ := r.connect("a.db.test:5432")
	kept, _ := r.connect("b.db.test:5432")
	if !echoes(taken) || !echoes(kept) {
		t.Fatal("the tunnels do not work")
	}
	said.Store(new(answers.Set{}.Deny("a.db.test")))
	r.Cut("a.db.test")
	if echoes(taken) || !echoes(kept) {
		t.Error("the wrong tunnel is left")
	}
	_, again := r.connect("a.db.test:5432")
	again.is(http.StatusForbidden, "taken this host back")
}

func TestTakingAHostBackCutsItsOpenedConnections(t *testing.T) {
	for _, http2 := range []bool{false, true} {
		r := newRig(t, testenv.ServeTLS(t, func(w http.ResponseWriter, req *http.Request) {
			_, _ = io.WriteString(w, "begun")
			_ = http.NewResponseController(w).Flush()
			<-req.Context().Done()
		}), rule("docs.test", "GET /**"))
		said := r.answering()
		client := r.client(http2)
		reply, err := client.Get("https://docs.test/")
		testenv.Check(t, err)
		idle := r.secure("docs.test")
		said.Store(new(answers.Set{}.Deny("docs.test")))
		r.Cut("docs.test")
		if _, err := io.Copy(io.Discard, reply.Body); err == nil || os.IsTimeout(err) {
			t.Errorf("with HTTP/2 %v, the reply ends with %v", http2, err)
		}
		reply.Body.Close()
		idle.ask("GET / HTTP/1.1\r\nHost: docs.test\r\n\r\n").is(http.StatusForbidden, "taken this host back")
	}
}

func TestAHostThatIsTakenBackWhileItIsDialledIsRefused(t *testing.T) {
	r := newRig(t, testenv.ServeTLS(t, untouched(t)), rule("docs.test"))
	said := r.answering()
	r.Network.Dial = func(ctx context.Context, address string) (net.Conn, error) {
		said.Store(new(answers.Set{}.Deny("docs.test")))
		r.Cut("docs.test")
		return r.record(ctx, address)
	}
	_, refused := r.connect("docs.test:443")
	refused.is(http.StatusForbidden, "taken this host back")
}

func TestAHeldRequestIsJudgedAgainAndSendsNothingBefore(t *testing.T) {
	r := newRig(t, testenv.Serve(t, func(http.ResponseWriter, *http.Request) {}))
	said := r.answering()
	r.Desk = answers.NewDesk(answers.Patience, func(string) bool { return true }, func() {})
	hold := func(url string) (answers.Held, <-chan int) {
		status := make(chan int, 1)
		go func() {
			defer close(status)
			if reply, err := r.client(false).Get(url); err == nil {
				reply.Body.Close()
				status <- reply.StatusCode
			}
		}()
		if !testenv.Eventually(func() bool { return len(r.Desk.List()) == 1 }) {
			t.Fatalf("%s is not held", url)
		}
		if lookups, dialed := r.traffic(); len(lookups)+len(dialed) > 0 {
			t.Errorf("before the answer, it looked up %v and dialled %v", lookups, dialed)
		}
		return r.Desk.List()[0], status
	}

	held, status := hold("http://docs.test/a*b?token=1")
	if held.Grant != "http://docs.test/a%2Ab" {
		t.Errorf("the grant that is offered is %s", held.Grant)
	}
	r.Desk.Refuse(held.ID)
	if got := <-status; got != http.StatusForbidden {
		t.Errorf("after a no, the status is %d", got)
	}

	_, status = hold("http://docs.test/guide")
	said.Store(&answers.Set{Own: egress.Rules{rule("docs.test", "GET /guide")}})
	if got := <-status; got != http.StatusOK {
		t.Errorf("after a yes, the status is %d", got)
	}

	// The rig's resolver is a table. A yes lifts no guard on addresses, and an address that no grant opens is not held.
	r.traffic()
	r.set(func() { r.names["inner.test"] = []string{"10.0.0.1"} })
	_, status = hold("http://inner.test/")
	said.Store(&answers.Set{Own: egress.Rules{rule("inner.test")}})
	if got := <-status; got != http.StatusForbidden {
		t.Errorf("for a private address, the status is %d", got)
	}
	_, refused := r.connect("10.0.0.1:443")
	refused.is(http.StatusForbidden, "")
}
