package microvm

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/test/testenv"
)

// eachObject calls f on every object of a decoded document.
func eachObject(v any, f func(map[string]any)) {
	switch v := v.(type) {
	case map[string]any:
		f(v)
		for _, member := range v {
			eachObject(member, f)
		}
	case []any:
		for _, member := range v {
			eachObject(member, f)
		}
	}
}

// closedSchema returns a check by Firecracker's swagger file, in which no object may have a key that it does not list.
func closedSchema(t *testing.T, dir string) func(config []byte) error {
	data, err := os.ReadFile(filepath.Join(dir, "firecracker.yaml"))
	testenv.Check(t, err)
	var swagger struct{ Definitions map[string]any }
	testenv.Check(t, yaml.Unmarshal(data, &swagger))
	eachObject(swagger.Definitions, func(o map[string]any) {
		if o["properties"] != nil && o["type"] == "object" {
			o["additionalProperties"] = false
		}
	})
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(jsonschema.Draft4)
	testenv.Check(t, compiler.AddResource("swagger.json", map[string]any{
		"definitions": swagger.Definitions, "required": []any{"boot-source", "drives"}, "allOf": []any{map[string]any{"$ref": "#/definitions/FullVmConfiguration"}},
	}))
	schema, err := compiler.Compile("swagger.json")
	testenv.Check(t, err)
	return func(config []byte) error {
		var v any
		testenv.Check(t, json.Unmarshal(config, &v))
		eachObject(v, func(o map[string]any) { maps.DeleteFunc(o, func(_ string, member any) bool { return member == nil }) })
		return schema.Validate(v)
	}
}

func TestTheConfigurationFitsFirecrackersSchema(t *testing.T) {
	dir := testenv.Shared(t, "schemas/firecracker")
	check := closedSchema(t, dir)
	samples, _ := filepath.Glob(dir + "/vm_config*.json")
	for _, sample := range samples {
		data, err := os.ReadFile(sample)
		testenv.Check(t, err)
		if err := check(data); (err != nil) != strings.Contains(sample, "_missing_") || len(samples) < 8 {
			t.Errorf("%s: %v", filepath.Base(sample), err)
		}
	}
	for _, limits := range []plan.Limits{{}, {CPUs: 0.5, Memory: 128 << 20, Pids: 64}, {CPUs: 4096, Memory: 1 << 40}} {
		files, err := lowerFirecracker(&artifact.Run{Limits: limits})
		testenv.Check(t, err)
		testenv.Check(t, check(files[configFile]))
		for _, typo := range [][2]string{{"machine-config", "machine_config"}, {"is_read_only", "is_readonly"}, {"initrd_path", "initrd"}, {`"guest_cid": 3`, `"guest_cid": 2`}} {
			if check(bytes.Replace(files[configFile], []byte(typo[0]), []byte(typo[1]), 1)) == nil {
				t.Errorf("%s was accepted", typo[1])
			}
		}
	}
}
