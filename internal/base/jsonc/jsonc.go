// Package jsonc reads the JSON of dev containers, which has comments and trailing commas.
package jsonc

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/agentspec/agentspec/internal/base/fsutil"
)

// maxBrackets bounds the depth of a parser that has no bound of its own.
const maxBrackets = 20_000

// Unmarshal decodes an object. A number that lands in an interface keeps its text.
func Unmarshal[T any](data []byte, v *T) error {
	if bytes.Count(data, []byte("["))+bytes.Count(data, []byte("{")) > maxBrackets {
		return fmt.Errorf("it has more than %d objects and lists", maxBrackets)
	}
	// The line break ends a comment on the last line.
	data, err := hujson.Standardize(append(slices.Clone(fsutil.DecodeText(data)), '\n'))
	if err != nil {
		return errors.New(strings.TrimPrefix(err.Error(), "hujson: "))
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	err = decoder.Decode(v)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("%s cannot be a JSON %s", cmp.Or(wrong.Field, "the file"), wrong.Value)
	}
	return err
}
