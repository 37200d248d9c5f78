package egress

import (
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/internal/base/lazy"
)

// An Operation is what a GraphQL request asks for: "query", or "mutation" and the name of one of the schema's mutations.
type Operation string

// Query stands for every GraphQL query.
const Query Operation = "query"

// Mutation returns the operation for a field of the schema's mutation type, such as createIssue.
func Mutation(field string) Operation { return Operation("mutation " + field) }

var operationPattern = lazy.Regexp(`^(query|mutation [_A-Za-z][_0-9A-Za-z]{0,127})$`)

// parseOperation reads the words that follow the path of a request.
func parseOperation(of Request, words []string) (Operation, error) {
	operation := strings.Join(words, " ")
	if !operationPattern().MatchString(operation) {
		return "", errors.New(`only "query", or "mutation" and one name, can follow the path`)
	}
	if !strings.HasPrefix(string(of), http.MethodPost+" ") {
		return "", errors.New("GraphQL is judged only in a POST")
	}
	return Operation(operation), nil
}

// Split returns the method and the path of r, and the GraphQL operation to which it is limited. That is empty if it allows any body.
func (r Request) Split() (Request, Operation) {
	method, rest, _ := strings.Cut(string(r), " ")
	path, operation, limited := strings.Cut(rest, " ")
	if !limited {
		return r, ""
	}
	return Request(method + " " + path), Operation(operation)
}

// For returns r, which must allow any body, limited to an operation. With an empty one it returns r.
func (r Request) For(operation Operation) Request {
	if operation == "" {
		return r
	}
	return r + " " + Request(operation)
}

// JudgesGraphQL reports whether a rule allows a method on a path for some GraphQL operations only.
func (rules Rules) JudgesGraphQL(method, path string) bool {
	return slices.ContainsFunc(rules, func(r Rule) bool {
		return slices.ContainsFunc(r.Requests, func(q Request) bool {
			whole, operation := q.Split()
			return operation != "" && whole.Matches(method, path)
		})
	})
}

// ForOperation is [Rules.ForRequest] for a request whose body asks for a GraphQL operation.
func (rules Rules) ForOperation(method, path string, asked Operation) Rules {
	return rules.filter(func(r Rule) bool {
		return r.Open() || slices.ContainsFunc(r.Requests, func(q Request) bool {
			whole, operation := q.Split()
			return (operation == "" || operation == asked) && whole.Matches(method, path)
		})
	})
}
