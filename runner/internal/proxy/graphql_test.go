package proxy

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/test/testenv"
)

func TestOnlyGraphQLThatIsUnderstoodAndAllowedIsSent(t *testing.T) {
	server := testenv.ServeTLS(t, func(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) })
	r := newRig(t, server, rule("a.test", "POST /graphql query", "POST /graphql mutation create", "POST /both query", "POST /both"))
	post := func(target, body string, headers ...string) answer {
		head := fmt.Sprintf("POST %s HTTP/1.1\r\nHost: a.test\r\nContent-Length: %d\r\n%s\r\n\r\n", target, len(body), strings.Join(headers, "\r\n"))
		return r.secure("a.test").ask(head + body)
	}
	const (
		json  = "Content-Type: application/json; charset=UTF-8"
		query = `{"query": "{a}"}`
	)
	post("/graphql", query, json).is(http.StatusOK, query)
	post("/graphql", `{"query": "mutation{create}"}`, json).is(http.StatusOK, "create")
	post("/both", "no GraphQL", json).is(http.StatusOK, "no GraphQL")
	post("/graphql", `{"query": "mutation{create merge}"}`, json).is(http.StatusForbidden, `"POST /graphql mutation merge"`)
	post("/graphql?query=mutation%7Bmerge%7D", query, json).is(http.StatusForbidden, "its URL has a query")
	post("/graphql", query, "Content-Type: application/x-www-form-urlencoded").is(http.StatusForbidden, "Content-Type")
	post("/graphql", query, "Content-Type: application/json; charset=utf-7").is(http.StatusForbidden, "Content-Type")
	post("/graphql", query, json, "Content-Encoding: gzip").is(http.StatusForbidden, "compressed")
	post("/graphql", query, json, "X-HTTP-Method-Override: GET").is(http.StatusForbidden, "no egress rule")
	r.send("a.test", "POST /graphql", json, "Content-Length: 9000000").is(http.StatusForbidden, "over 8MiB")
	r.send("a.test", "GET /graphql?query=mutation%7Bmerge%7D").is(http.StatusForbidden, "no egress rule")
}
