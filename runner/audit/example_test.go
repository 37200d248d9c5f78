package audit_test

import (
	"encoding/json"
	"fmt"
	"log"

	"github.com/agentspec/agentspec/runner/audit"
)

// Each line of  agentspec log --json  is an Entry.
func ExampleEntry() {
	line := `{"version":1,"id":1,"host":"example.test","port":443,"method":"CONNECT","verdict":"deny","rule":"default","command":"agentspec allow example.test"}`
	var e audit.Entry
	if err := json.Unmarshal([]byte(line), &e); err != nil {
		log.Fatal(err)
	}
	if e.Verdict == audit.Deny {
		fmt.Printf("%q was denied; to allow it: %s\n", e.Host, e.Command)
	}
	// Output: "example.test" was denied; to allow it: agentspec allow example.test
}
