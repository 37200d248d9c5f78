package image

import (
	"reflect"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/fetch/pins"
	"github.com/agentspec/agentspec/test/testenv"
)

func TestAPinHasTheDefaultsOfAServiceAndIsHeldToThem(t *testing.T) {
	registry := testenv.NewRegistry(t)
	registry.Push(t, "db:1", testenv.Image(t, v1.Config{
		Entrypoint:   []string{"entry"},
		Cmd:          []string{"serve"},
		WorkingDir:   "/srv",
		ExposedPorts: map[string]struct{}{"5432/tcp": {}, "80": {}, "53/udp": {}, "70000/tcp": {}},
		Volumes:      map[string]struct{}{"/data/": {}},
		Healthcheck:  &v1.HealthConfig{Test: []string{"CMD-SHELL", "check || exit 1"}},
		StopSignal:   "SIGINT",
	}, testenv.Tar(t, testenv.File("a", "a"))))
	img := plan.Image{Kind: plan.RegistryImage, Ref: registry.Host + "/db:1"}
	var err error
	img.Pin, err = Resolve(t.Context(), "", img, pins.Anonymous)
	testenv.Check(t, err)
	want := plan.ServiceDefaults{
		Entrypoint: []string{"entry"}, Dir: "/srv", Ports: []uint16{80, 5432},
		Health: []string{"/bin/sh", "-c", "check || exit 1"}, Volumes: []string{"/data"}, StopSignal: "SIGINT",
	}
	cache := Cache(t.TempDir())
	for platform, variant := range img.Pin.Platforms {
		if !reflect.DeepEqual(*variant.Service, want) {
			t.Errorf("got %+v", *variant.Service)
		}
		testenv.Check(t, cache.verify(t.Context(), Origin{Image: img}, platform))
		variant.Service.Health = []string{"other"}
		if err := cache.verify(t.Context(), Origin{Image: img}, platform); err == nil || !strings.Contains(err.Error(), "is not part of") {
			t.Errorf("a lock with another health check gives %v", err)
		}
	}
}
