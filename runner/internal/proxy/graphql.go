package proxy

import (
	"errors"
	"fmt"
	"mime"
	"net/http"
	"strings"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/runner/internal/graphql"
)

// judgeGraphQL narrows the rules to those that allow each operation in a request's body.
func (x *exchange) judgeGraphQL(r *http.Request, path string) *refusal {
	rule := x.rules[0].Name()
	operations, err := x.operationsOf(r)
	if err != nil {
		anyBody := x.rules.ForRequest(r.Method, path)
		if len(anyBody) == 0 {
			return &refusal{rule: rule, reason: "only some GraphQL is allowed there, and " + err.Error(), specific: true}
		}
		x.allow(anyBody)
		return nil
	}
	var first egress.Rules
	for _, operation := range operations {
		rules := x.rules.ForOperation(r.Method, path, operation)
		if len(rules) == 0 {
			refused := &refusal{rule: rule, reason: fmt.Sprintf("no egress rule allows the GraphQL %.200s", operation), specific: true}
			if request, err := egress.ParseRequest(fmt.Sprintf("%s %s %s", r.Method, strings.ReplaceAll(path, "*", "%2A"), operation)); err == nil {
				refused.fix = x.fixFor(request)
			}
			return refused
		}
		if first == nil {
			first = rules
		}
		if rules.Route() != first.Route() {
			return &refusal{rule: rule, reason: "the rules for its GraphQL operations lead to different addresses", specific: true}
		}
	}
	x.allow(first)
	return nil
}

// operationsOf returns what a request asks for, unless a server could find something else in it.
func (x *exchange) operationsOf(r *http.Request) ([]egress.Operation, error) {
	mediaType, parameters, err := mime.ParseMediaType(r.Header.Get("Content-Type"))
	charset := strings.ToLower(parameters["charset"])
	switch {
	case r.URL.RawQuery != "":
		return nil, errors.New("its URL has a query, which a server may read in place of the body")
	case err != nil || mediaType != "application/json" || charset != "" && charset != "utf-8" || len(r.Header["Content-Type"]) > 1:
		return nil, errors.New("its Content-Type is not application/json, in UTF-8")
	case r.Header["Content-Encoding"] != nil || isWebSocket(r.Header):
		return nil, errors.New("it is compressed, or asks for another protocol")
	}
	body, err := x.holdBody(r, graphql.MaxBody)
	if err != nil {
		return nil, err
	}
	return graphql.Operations(body)
}
