package importer

import (
	"fmt"
	"strings"
	"testing"
)

func TestAWideRangeOfPortsIsOneNote(t *testing.T) {
	imported(t, `-- compose.yaml --
services:
  app: {extends: {file: base.yaml, service: base}, ports: ["1-65535:1-65535", "127.0.0.1:1-60000:1-60000/udp", "3000-3001"]}
-- base.yaml --
services: {base: {image: debian, ports: ["${FROM:-2}-65535"]}}
`).says(t, "port 1-65535", "port 2-65535", "the range is too wide", "port 1-60000/udp", "3001")
}

func TestTooManyPortsAreRefused(t *testing.T) {
	var ranges []string
	for first := 1; first < 65000; first += maxPortRange {
		ranges = append(ranges, fmt.Sprintf(`"%d-%d"`, first, first+maxPortRange-1))
	}
	list := strings.Join(ranges, ", ")
	for file, content := range map[string]string{
		"compose.yaml":       "services: {app: {image: debian, ports: [" + list + "]}}",
		".devcontainer.json": `{"image": "debian", "appPort": [` + list + "]}",
	} {
		dir := repository(t, "-- "+file+" --\n"+content)
		_, err := tryImport(t, Options{Files: []string{dir + "/" + file}})
		if err == nil || !strings.Contains(err.Error(), "more than 4096") {
			t.Errorf("%s: got %v", file, err)
		}
	}
}
