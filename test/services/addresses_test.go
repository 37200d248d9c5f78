package services

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/agentspec/agentspec/test/testenv"
)

func TestAServerSharesItsPortWithAName(t *testing.T) {
	onEach(t, func(t *testing.T, p project) {
		allowed := testenv.Serve(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "allowed") })
		p.spec(
			p.service("web", "mkdir /www; echo service >/www/index.html; httpd -p 8081 -h /www; "+web("service", 8080), "ports: [8080, 8081]"),
			fmt.Sprintf(`egress: hosts: "api.test": {address: "127.0.0.1", ports: [%d]}`, allowed))
		p.Run(fmt.Sprintf(`set -e; mkdir /www; echo own >/www/index.html
			get() { for to; do wget -qO- -Y off http://$to; done; }
			httpd -p 0.0.0.0:8080 -h /www
			get web:8080 api.test:%[1]d
			httpd -p 8081 -h /www
			httpd -p 0.0.0.0:%[1]d -h /www
			get web:8081 api.test:%[1]d 127.0.0.1:8080 127.0.0.1:8081 127.0.0.1:%[1]d
			for port in 8080 %[1]d; do httpd -p 0.0.0.0:$port 2>/dev/null || echo taken; done`, allowed)).
			OK().Prints("service\nallowed\nservice\nallowed\nown\nown\nown\ntaken\ntaken\n")
	})
}
