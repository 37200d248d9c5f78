package main

import (
	"fmt"
	"net"
	"testing"

	"github.com/agentspec/agentspec/test/testenv"
)

func TestNoSecretComesBackThroughAPublishedPort(t *testing.T) {
	free, err := net.Listen("tcp4", "127.0.0.1:0")
	testenv.Check(t, err)
	port := free.Addr().(*net.TCPAddr).Port
	free.Close()
	publishing := fmt.Sprintf("ports: [%d]\n", port)
	brokering := fmt.Sprintf(`secrets: TOKEN: broker: hosts: ["api.test"]
		egress: hosts: "api.test": {address: "127.0.0.1", ports: [%d]}`, port)

	sender := testenv.NewProject(t, testenv.Named("runc"), "host")
	sender.Env = append(sender.Env, "TOKEN=the-real-value")
	sender.Spec(publishing + brokering)
	sender.Run("true").Exits(125).Says("leads back into the sandbox")

	// This project has another home, and so another state directory.
	receiver := testenv.NewProject(t, testenv.Named("runc"), "host")
	receiver.Spec(publishing)
	running := receiver.Start(receiver.RunCommand("echo ready; exec sleep 600"))
	running.Await("ready")
	sender.Spec(brokering)
	request := fmt.Sprintf(`curl -sH "Authorization: $TOKEN" http://api.test:%d`, port)
	sender.Run(request).OK().Says("leads into a sandbox")

	receiver.Agentspec("stop").OK()
	running.Wait()
	sender.Run(request).OK().Says("connection refused")
}
