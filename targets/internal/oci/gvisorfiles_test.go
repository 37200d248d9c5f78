package oci

import (
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
)

func TestEachOfTheUsersSourcesIsSharedOnce(t *testing.T) {
	config := specs.Spec{Mounts: []specs.Mount{
		{Type: "bind", Source: "workspace", Destination: "/workspace"},
		{Type: "bind", Source: "/data", Destination: "/one"},
		{Type: "bind", Source: "/data", Destination: "/two"},
		{Type: "bind", Source: "/other", Destination: "/three"},
	}}
	shareHostMounts(&config)
	var sources []string
	for key, value := range config.Annotations {
		if strings.HasSuffix(key, ".source") {
			sources = append(sources, value)
		}
	}
	slices.Sort(sources)
	if !slices.Equal(sources, []string{"/data", "/other"}) {
		t.Errorf("got %q", sources)
	}
}
