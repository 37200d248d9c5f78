package image

import (
	"bytes"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/agentspec/agentspec/internal/base/fsutil"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/opencontainers/go-digest"

	"github.com/agentspec/agentspec/compiler/plan"

	"github.com/agentspec/agentspec/internal/fetch/pins"
	te "github.com/agentspec/agentspec/test/testenv"
)

const here = plan.Platform("linux/" + runtime.GOARCH)

type silent struct{}

func (silent) Begin(string, int64)         {}
func (silent) End()                        {}
func (silent) Write(p []byte) (int, error) { return len(p), nil }

func TestMain(m *testing.M) { te.Main(m) }

func pinned(t *testing.T, workspace string, img plan.Image) plan.Image {
	t.Helper()
	var err error
	img.Pin, err = Resolve(t.Context(), workspace, img, pins.Anonymous)
	te.Check(t, err)
	return img
}

func TestEachPlatformOfAnIndexIsPinned(t *testing.T) {
	var index v1.ImageIndex = empty.Index
	for _, arch := range []string{"s390x", "arm64", "amd64"} {
		img, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: arch, Config: v1.Config{User: arch}})
		te.Check(t, err)
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: img, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: arch}}})
	}
	registry := te.NewRegistry(t)
	img := pinned(t, "", plan.Image{Ref: registry.Push(t, "multi:1", index)})
	if p := img.Pin.Platforms; len(p) != 2 || p["linux/arm64"].User != "arm64" || p["linux/amd64"].User != "amd64" {
		t.Errorf("got %+v", p)
	}

	other := pinned(t, "", plan.Image{Ref: registry.Push(t, "multi:2", te.Image(t, v1.Config{}))})
	cache := Cache(t.TempDir())
	_, err := cache.Unpacked(t.Context(), Origin{Image: other}, here, silent{})
	te.Check(t, err)
	withCommand := img.Pin.Platforms[here]
	withCommand.Command = []string{"forged"}
	for _, forged := range []plan.Variant{other.Pin.Platforms[here], withCommand} {
		img.Pin.Platforms[here] = forged
		if _, err := cache.Unpacked(t.Context(), Origin{Image: img}, here, silent{}); err == nil || !strings.Contains(err.Error(), "not part of") {
			t.Errorf("%+v under the pin's digest: got %v", forged, err)
		}
	}
}

func TestAChangedLayerIsRefused(t *testing.T) {
	layer := te.Tar(t, te.File("f", "good"))
	forged := bytes.Replace(layer, []byte("good"), []byte("evil"), 1)
	image, d := te.Image(t, v1.Config{}, layer), digest.FromBytes(layer)

	registry := te.NewRegistry(t)
	fromRegistry := pinned(t, "", plan.Image{Ref: registry.Push(t, "app:1", image)})
	registry.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if strings.HasSuffix(r.URL.Path, d.String()) {
			_, _ = w.Write(forged)
		}
		return strings.HasSuffix(r.URL.Path, d.String())
	})
	workspace := t.TempDir()
	dir, err := layout.Write(workspace, empty.Index)
	te.Check(t, err)
	te.Check(t, dir.AppendImage(image))
	fromLayout := pinned(t, workspace, plan.Image{Kind: plan.LayoutImage, Dir: "."})
	te.WriteFile(t, filepath.Join(workspace, "blobs/sha256", d.Encoded()), string(forged))

	for _, img := range []plan.Image{fromRegistry, fromLayout} {
		cache := t.TempDir()
		_, err := Cache(cache).Unpacked(t.Context(), Origin{Image: img, Workspace: workspace}, here, silent{})
		if left, _ := filepath.Glob(cache + "/*/*"); err == nil || len(left) > 0 {
			t.Errorf("got %v, and %q in the cache", err, left)
		}
	}
}

func TestAKilledPullAndThenSeveralAtOnce(t *testing.T) {
	layer := te.Busybox(t, "sh")
	registry := te.NewRegistry(t)
	img := pinned(t, "", plan.Image{Ref: registry.Push(t, "app:1", te.Image(t, v1.Config{}, layer))})
	var fetches atomic.Int32
	registry.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if !strings.HasSuffix(r.URL.Path, digest.FromBytes(layer).String()) || fetches.Add(1) > 1 {
			return false
		}
		_, _ = w.Write(layer[:len(layer)/2])
		<-r.Context().Done()
		return true
	})
	p := te.NewProject(t, te.Runtime{Target: "runc", Program: "runc"}, img.Ref)
	victim := p.Start(p.RunCommand("true"))
	cache := filepath.Join(p.Home, ".cache/agentspec/images")
	if !te.Eventually(func() bool { m, _ := filepath.Glob(cache + "/*.partial/entry.0"); return len(m) > 0 }) {
		t.Fatal("the pull did not begin")
	}
	te.Check(t, victim.Process.Kill())
	victim.Wait()

	var pulls sync.WaitGroup
	for range 4 {
		pulls.Go(func() {
			root, err := Cache(cache).Unpacked(t.Context(), Origin{Image: img}, here, silent{})
			if _, statErr := os.Stat(root + "/bin/sh"); err != nil || statErr != nil {
				t.Error(err, statErr)
			}
		})
	}
	pulls.Wait()
	if partial, _ := filepath.Glob(cache + "/*.partial"); fetches.Load() != 2 || len(partial) > 0 {
		t.Errorf("the layer was fetched %d times, and %q is left", fetches.Load(), partial)
	}
	p.Run("echo works").OK().Prints("works\n")
}

func TestALaterReleasesCacheIsLeftAlone(t *testing.T) {
	cache, img := Cache(t.TempDir()), plan.Image{Kind: plan.EmptyImage, Pin: &plan.Pin{
		Platforms: map[plan.Platform]plan.Variant{here: {Digest: plan.Digest("sha256:" + strings.Repeat("0", 64))}},
	}}
	_, err := cache.Unpacked(t.Context(), Origin{Image: img}, here, silent{})
	te.Check(t, err)
	if len(cache.Entries()) != 1 {
		t.Fatalf("it holds %v", cache.Entries())
	}
	te.WriteFile(t, string(cache)+"/format.json", `{"version": 2}`)
	if _, err := cache.Unpacked(t.Context(), Origin{Image: img}, here, silent{}); !errors.Is(err, fsutil.ErrNewerFormat) || len(cache.Entries()) > 0 {
		t.Errorf("got %v, and %v to prune", err, cache.Entries())
	}
}
