package mirror

import (
	"net/url"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/compiler/egress"
)

// Whatever a tool prints, no login reaches the lock, and each endpoint makes a rule for its own path alone.
func FuzzParsers(f *testing.F) {
	f.Add("https://me:pass@a.test/go?token=1|b.test,direct\nsum.test+key https://me:pass@sum.test")
	f.Add("deb [signed-by=/k] http://a.test/debian stable main # http://b.test\nURIs: http://localhost:3142/*/")
	f.Add("channel_alias: 'https://a.test/../x'")
	f.Fuzz(func(t *testing.T, output string) {
		for preset, eco := range ecosystems {
			m := eco.parse(output)
			for _, s := range m.URLs {
				if u, err := url.Parse(s); err == nil && (u.User != nil || u.RawQuery != "") {
					t.Fatalf("%s keeps %q", preset, s)
				}
			}
			endpoints, err := m.Endpoints(preset)
			if err != nil {
				continue
			}
			for _, e := range endpoints {
				if _, err := egress.ParseRequest("GET " + e.Path + "/**"); err != nil && len(e.Path) < 4<<10 || strings.Contains(e.Path, "*") || e.Host.IsLocal() {
					t.Fatalf("%s gives %+v (%v)", preset, e, err)
				}
			}
			for name, v := range m.Env(preset, endpoints) {
				if strings.ContainsAny(v, "\x00\n") {
					t.Fatalf("%s=%q", name, v)
				}
			}
		}
	})
}
