package importer

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/lazy"
)

var indentation = lazy.Regexp(`(?m)^[ \t]*\t`)

// parseYAML reads a file's documents. YAML forbids tabs for indentation, so if need be they become the widest that makes sense.
func parseYAML(data []byte) ([]byte, []map[string]any, error) {
	var first error
	for _, width := range []int{0, 8, 4, 2} {
		spaced := data
		if width > 0 {
			spaced = indentation().ReplaceAllFunc(data, func(tabs []byte) []byte {
				return bytes.ReplaceAll(tabs, []byte("\t"), bytes.Repeat([]byte(" "), width))
			})
		}
		var documents []map[string]any
		var err error
		for decoder := yaml.NewDecoder(bytes.NewReader(spaced)); err == nil; {
			documents = append(documents, nil)
			err = decoder.Decode(&documents[len(documents)-1])
		}
		if errors.Is(err, io.EOF) {
			return spaced, documents, nil
		}
		first = cmp.Or(first, err)
	}
	if tab := indentation().FindIndex(data); strings.Contains(first.Error(), "into map[string]interface") {
		first = errors.New("it is neither a Compose file nor a devcontainer.json")
	} else if tab != nil {
		first = advice.Errorf("indent with spaces",
			"%w; line %d is indented by a tab", first, 1+bytes.Count(data[:tab[0]], []byte("\n")))
	}
	return nil, nil, first
}

// parseNodes reads, in a form that can be edited, documents that parseYAML has accepted.
func parseNodes(data []byte) []*yaml.Node {
	var documents []*yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for {
		var document yaml.Node
		if decoder.Decode(&document) != nil {
			return documents
		}
		documents = append(documents, document.Content...)
	}
}

func encodeNodes(documents []*yaml.Node) ([]byte, error) {
	var data bytes.Buffer
	encoder := yaml.NewEncoder(&data)
	for _, document := range documents {
		if err := encoder.Encode(document); err != nil {
			return nil, err
		}
	}
	err := encoder.Close()
	return data.Bytes(), err
}

// fields returns a mapping's values by their keys, through aliases and merges. Of any other node, or of nil, there are none.
func fields(node *yaml.Node) map[string]*yaml.Node {
	found := map[string]*yaml.Node{}
	addFields(found, node, map[*yaml.Node]bool{})
	return found
}

// addFields adds the fields that found lacks. seen holds the mappings that have been merged already.
func addFields(found map[string]*yaml.Node, node *yaml.Node, seen map[*yaml.Node]bool) {
	node = unalias(node)
	if node == nil || node.Kind != yaml.MappingNode || seen[node] {
		return
	}
	seen[node] = true
	var merged []*yaml.Node
	for i := 0; i+1 < len(node.Content); i += 2 {
		key := unalias(node.Content[i])
		value := unalias(node.Content[i+1])
		switch {
		case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case key.Tag == "!!merge":
			merged = append(merged, value)
		case found[key.Value] == nil:
			found[key.Value] = value
		}
	}
	for _, other := range merged {
		addFields(found, other, seen)
	}
}

func unalias(node *yaml.Node) *yaml.Node {
	if node != nil && node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// setNode gives a node another value. Its aliases then have that too.
func setNode(node *yaml.Node, value any) error {
	anchor := node.Anchor
	err := node.Encode(value)
	node.Anchor = anchor
	return err
}
