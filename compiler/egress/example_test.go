package egress_test

import (
	"fmt"
	"log"
	"net/netip"

	"github.com/agentspec/agentspec/compiler/egress"
)

func ExampleRules() {
	rules := egress.Rules{{Host: "*.example.org", Ports: []uint16{443}, Requests: []egress.Request{"GET /repos/acme/**"}}}
	host, err := egress.ParseHost("API.example.org.")
	if err != nil {
		log.Fatal(err)
	}
	for _, raw := range []string{"/repos/acme/app", "/repos/acme/%2e%2e/other"} {
		path, err := egress.CleanPath(raw)
		if err != nil {
			log.Fatal(err)
		}
		allowing := rules.ForHost(host).ForPort(443).ForRequest("GET", path)
		fmt.Println(host, path, len(allowing) > 0)
	}
	// Output:
	// api.example.org /repos/acme/app true
	// api.example.org /repos/other false
}

// Once a name is allowed, so must be the address that it resolves to.
func ExampleRoute_Permits() {
	route := egress.Rules{{Host: "wiki.corp.example", Ports: []uint16{443}, Private: true}}.Route()
	for _, address := range []string{"10.0.0.1", "127.0.0.1"} {
		class := egress.Classify(netip.MustParseAddr(address))
		fmt.Println(address, class, route.Permits(class))
	}
	// Output:
	// 10.0.0.1 private true
	// 127.0.0.1 special false
}
