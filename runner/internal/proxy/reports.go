package proxy

import (
	"net/http"

	"github.com/agentspec/agentspec/internal/wire/inside"
)

// isReport reports whether a request is an agent's word on its turn. That never leaves the run, so it is not logged.
func (p *Proxy) isReport(c *client, r *http.Request) bool {
	return p.Reports != nil && c.host == "" && r.Method == http.MethodPost && r.URL.Host == inside.ReportHost
}
