// Package graphql says what the body of a GraphQL request asks for.
//
// A server must not be able to find in it an operation that [Operations] has not. So whatever
// two parsers could read differently is an error, and every operation counts, whichever one is to be run.
package graphql

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/parser"

	"github.com/agentspec/agentspec/compiler/egress"
)

// MaxBody bounds a request. It has room for a commit's files among the variables.
const MaxBody = 8 << 20

const (
	maxBatch  = 32
	maxTokens = 20_000 // of one document, which also bounds its depth
)

// Operations returns each operation of a JSON body, sorted. There is at least one. An error completes the words "it is refused because".
func Operations(body []byte) ([]egress.Operation, error) {
	documents, err := documentsOf(body)
	if err != nil {
		return nil, err
	}
	var all []egress.Operation
	for _, document := range documents {
		operations, err := operationsOf(document)
		if err != nil {
			return nil, err
		}
		all = append(all, operations...)
	}
	return slices.Compact(slices.Sorted(slices.Values(all))), nil
}

// documentsOf returns the query of one request, or that of each in a batch.
func documentsOf(body []byte) (documents []string, err error) {
	if !utf8.Valid(body) || !json.Valid(body) {
		return nil, errors.New("its body is not JSON")
	}
	requests := []json.RawMessage{body}
	if bytes.HasPrefix(bytes.TrimSpace(body), []byte("[")) {
		// An array drops what it has no room for. A slice would grow to many times the size of the body.
		var first [maxBatch + 1]json.RawMessage
		err := json.Unmarshal(body, &first)
		requests = slices.DeleteFunc(first[:], func(request json.RawMessage) bool { return request == nil })
		if err != nil || len(requests) == 0 || len(requests) > maxBatch {
			return nil, fmt.Errorf("its batch does not have from 1 to %d requests", maxBatch)
		}
	}
	for _, request := range requests {
		document, err := documentOf(request)
		if err != nil {
			return nil, err
		}
		documents = append(documents, document)
	}
	return documents, nil
}

// documentOf reads the members one by one. Decoding into a struct would ignore their case, and keep the last of two.
func documentOf(request []byte) (document string, err error) {
	decoder := json.NewDecoder(bytes.NewReader(request))
	if start, err := decoder.Token(); err != nil || start != json.Delim('{') {
		return "", errors.New("its body is not a JSON object")
	}
	unseen := []string{"query", "variables", "operationName"}
	for decoder.More() {
		name, _ := decoder.Token() // The body is valid JSON.
		i := slices.Index(unseen, fmt.Sprint(name))
		if i < 0 {
			return "", fmt.Errorf("its member %.50q is unknown or comes twice", name)
		}
		unseen = slices.Delete(unseen, i, i+1)
		var value json.RawMessage
		if err := decoder.Decode(&value); err != nil {
			return "", err
		}
		if name == "query" && json.Unmarshal(value, &document) != nil {
			return "", errors.New("its query is not a string")
		}
	}
	return document, nil
}

func operationsOf(document string) (operations []egress.Operation, err error) {
	if err := checkText(document); err != nil {
		return nil, err
	}
	parsed, err := parser.ParseQueryWithTokenLimit(&ast.Source{Name: "query", Input: document}, maxTokens)
	if err != nil {
		return nil, fmt.Errorf("its query cannot be parsed (%.200s)", err.Error())
	}
	w := walk{fragments: map[string]ast.SelectionSet{}, spread: map[string]bool{}}
	for _, fragment := range parsed.Fragments {
		if _, twice := w.fragments[fragment.Name]; twice {
			return nil, fmt.Errorf("it has two fragments named %.50s", fragment.Name)
		}
		w.fragments[fragment.Name] = fragment.SelectionSet
	}
	for _, operation := range parsed.Operations {
		switch operation.Operation {
		case ast.Query:
			w.found = append(w.found, egress.Query)
		case ast.Mutation:
			if err := w.mutations(operation.SelectionSet); err != nil {
				return nil, err
			}
		default:
			return nil, fmt.Errorf("it has a %s", operation.Operation)
		}
	}
	if len(w.found) == 0 {
		return nil, errors.New("it has neither a query nor a mutation")
	}
	return w.found, nil
}

// checkText refuses the text about which parsers disagree on where a comment or a string ends.
func checkText(document string) error {
	if strings.Contains(document, `"""`) {
		return errors.New("its query has a block string; pass that text as a variable")
	}
	mayEndLine := func(r rune) bool {
		return r != '\n' && r != '\t' && unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp)
	}
	if strings.ContainsFunc(strings.ReplaceAll(document, "\r\n", "\n"), mayEndLine) {
		return errors.New("its query has a control character; pass that text as a variable")
	}
	return nil
}

// A walk finds the operations of one document.
type walk struct {
	fragments map[string]ast.SelectionSet
	spread    map[string]bool // the fragments that have been walked, so that each is only once
	found     []egress.Operation
}

// mutations notes the top fields of a mutation, by their own names and not their aliases. No directive is taken to skip one.
func (w *walk) mutations(selections ast.SelectionSet) error {
	for _, selection := range selections {
		var within ast.SelectionSet
		switch s := selection.(type) {
		case *ast.Field:
			if s.Name != "__typename" {
				w.found = append(w.found, egress.Mutation(s.Name))
			}
		case *ast.InlineFragment:
			within = s.SelectionSet
		case *ast.FragmentSpread:
			fragment, defined := w.fragments[s.Name]
			if !defined {
				return fmt.Errorf("it has no fragment named %.50s", s.Name)
			}
			if !w.spread[s.Name] {
				w.spread[s.Name] = true
				within = fragment
			}
		}
		if err := w.mutations(within); err != nil {
			return err
		}
	}
	return nil
}
