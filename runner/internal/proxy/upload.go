package proxy

import (
	"fmt"
	"io"
	"net"
	"slices"
	"sync"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
)

// uploads counts what has been sent under each rule that has a maxUpload.
type uploads struct {
	mu   sync.Mutex
	sent map[egress.Pattern]int64
}

// limitsFor returns the rules that bound what is sent to a host, whichever rule allows it.
func (p *Proxy) limitsFor(host egress.Host) egress.Rules {
	return slices.DeleteFunc(slices.Concat(p.Rules, p.Added()).ForHost(host), func(r egress.Rule) bool { return r.MaxUpload == 0 })
}

// check refuses n more bytes if they would pass a limit.
func (u *uploads) check(limits egress.Rules, n int64) *refusal { return u.spend(limits, n, false) }

func (u *uploads) spend(limits egress.Rules, n int64, commit bool) *refusal {
	if len(limits) == 0 {
		return nil
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, r := range limits {
		if n > r.MaxUpload-u.sent[r.Host] {
			return &refusal{rule: r.Name(), reason: fmt.Sprintf("it would pass the run's maxUpload of %v for %s", plan.Bytes(r.MaxUpload), r.Host)}
		}
	}
	if u.sent == nil {
		u.sent = map[egress.Pattern]int64{}
	}
	for i, r := range limits {
		if commit && (i == 0 || limits[i-1].Host != r.Host) { // an added rule may repeat one of the spec's
			u.sent[r.Host] += n
		}
	}
	return nil
}

// A meteredBody gives no byte past a limit.
type meteredBody struct {
	io.ReadCloser
	uploads *uploads
	limits  egress.Rules
}

func (m meteredBody) Read(p []byte) (int, error) {
	n, err := m.ReadCloser.Read(p)
	if r := m.uploads.spend(m.limits, int64(n), true); r != nil {
		return 0, r
	}
	return n, err
}

// A metered connection sends no byte past a limit.
type metered struct {
	net.Conn
	uploads *uploads
	limits  egress.Rules
	stop    func() bool
}

func (m *metered) Write(p []byte) (int, error) {
	if r := m.uploads.spend(m.limits, int64(len(p)), true); r != nil {
		return 0, r
	}
	return m.Conn.Write(p)
}

func (m *metered) CloseWrite() error { return closeWrite(m.Conn) }

func (m *metered) NetConn() net.Conn { return m.Conn }

func (m *metered) Close() error {
	m.stop()
	return m.Conn.Close()
}
