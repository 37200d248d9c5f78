package control

import (
	"errors"
	"strconv"

	"github.com/agentspec/agentspec/compiler/egress"
)

// These only take away. A grant is judged by the command that makes it, and never comes by the socket.
const (
	cutRequest    = "cut@agentspec"    // with a pattern of hosts
	refuseRequest = "refuse@agentspec" // with the number of a held request
)

// Cut has the run end its connections to hosts that have been taken back.
func (c Client) Cut(hosts egress.Pattern) error { return c.askWith(cutRequest, []byte(hosts)) }

// Refuse has the run deny a request that it holds.
func (c Client) Refuse(id int) error { return c.askWith(refuseRequest, []byte(strconv.Itoa(id))) }

func serveRefuse(run Run, payload []byte) error {
	id, err := strconv.Atoi(string(payload))
	if err != nil || !run.Refuse(id) {
		return errors.New("that request is no longer held")
	}
	return nil
}
