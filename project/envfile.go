package project

import (
	"fmt"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/secret"
)

// ParseEnvFile returns the variables of a file in Compose's format, for a [Request]'s OneOff. Errors call it name, and quote nothing of it.
// The file may come with a clone, so it can refer only to its own variables, and never to those of this process.
func ParseEnvFile(name string, data []byte) (map[string]string, error) {
	values, err := secret.Variables(data)
	if err != nil {
		const hint = "write NAME=VALUE in UTF-8, with single quotes around a value that has a $; pass your own variables with  -e NAME"
		return nil, advice.Wrap(fmt.Errorf("%s: %w", name, err), hint)
	}
	return values, nil
}
