package pull

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"

	"github.com/agentspec/agentspec/internal/base/dirs"
	"github.com/agentspec/agentspec/internal/imagebuild"
	"github.com/agentspec/agentspec/runner/audit"
	"github.com/agentspec/agentspec/runner/internal/cache"
	"github.com/agentspec/agentspec/runner/internal/docker"
	"github.com/agentspec/agentspec/runner/internal/state"
	"github.com/agentspec/agentspec/test/testenv"
)

var greeting = testenv.File("greeting", "hello")

func TestAPullIsDescribedAndLogged(t *testing.T) {
	w := newWorld(t)
	pushed := w.push("acme/app:1", greeting)
	r := w.start("hub.test/acme/*:*")
	img, err := r.Pull(t.Context(), "hub.test/acme/app:1")
	testenv.Check(t, err)
	id, _ := pushed.ConfigName()
	manifest, _ := pushed.Digest()
	if string(img.ID) != id.String() || string(img.Manifest) != manifest.String() || img.Size == 0 || img.Config.Config.Cmd[0] != "serve" {
		t.Errorf("got %+v", img)
	}
	entries := r.entries()
	if len(entries) != 2 || !entries[0].Open || entries[0].ID != entries[1].ID {
		t.Fatalf("want an entry before the pull and one after it, got %+v", entries)
	}
	e := entries[1]
	if got := fmt.Sprintf("%s %s %s:%d%s %d", e.Verdict, e.Method, e.Host, e.Port, e.Path, e.Status); got != "allow PULL hub.test:443/acme/app:1 200" {
		t.Errorf("the log has %s", got)
	}
	if e.Sent == 0 || e.Received <= img.Size {
		t.Errorf("the log counts %d bytes sent and %d received", e.Sent, e.Received)
	}
	w.traffic()
	if got := r.file("hub.test/acme/app:1", "greeting"); got != "hello" {
		t.Errorf("the file holds %q", got)
	}
	if _, requests := w.traffic(); requests != nil {
		t.Errorf("the same run asked again: %q", requests)
	}
	if _, _, err := r.Root(&docker.Image{Reference: "hub.test/acme/other:1"}); err == nil {
		t.Error("an image that was not pulled has files")
	}
}

func TestNothingIsSentForANameThatNoPatternAllows(t *testing.T) {
	w := newWorld(t)
	digest, _ := w.push("acme/app:1", greeting).Digest()
	r := w.start("hub.test/acme/app:1")
	for _, name := range []string{
		"hub.test/acme/app", "hub.test/acme/app:2", "hub.test/acme/app/more:1", "hub.test:8443/acme/app:1", "HUB.test/acme/app:1",
		"hub.test.cdn.test/acme/app:1", "cdn.test/hub.test/acme/app:1", "acme/app:1", "hub.test/acme/app:1@" + digest.String(),
	} {
		r.denies(name, "no pattern allows this image")
	}
	for _, name := range []string{
		"", "hub.test/acme/x/../app:1", "hub.test/acme/app:1?x", "hub.test/acme/app:1\n", "hub.test@cdn.test/acme/app:1",
		"https://hub.test/acme/app:1", "hub.test/acme/*:1", "oci:./layout", strings.Repeat("a", 1<<20),
	} {
		r.denies(name, "not the name of an image")
	}
	const fix = `containers: images: ["hub.test/acme/app:1", "docker.io/library/redis:7"]`
	r.denies("redis:7", fix)
	if e := r.last(); e.Fix != fix || e.Host != "docker.io" || e.Path != "/library/redis:7" {
		t.Errorf("the log has %+v", e)
	}
	if dialled, _ := w.traffic(); dialled != nil {
		t.Errorf("dialled %q", dialled)
	}
}

func TestNothingIsSentThatCannotBeLogged(t *testing.T) {
	w := newWorld(t)
	w.push("app:1", greeting)
	r := w.start("hub.test/**:*")
	testenv.Check(t, os.Mkdir(r.log, 0o700))
	r.fails("hub.test/app:1", "is a directory")
	if dialled, _ := w.traffic(); dialled != nil {
		t.Errorf("dialled %q", dialled)
	}
}

func TestASecondRunUsesTheCache(t *testing.T) {
	w := newWorld(t)
	digest, _ := w.push("app:1", greeting).Digest()
	for name, want := range map[string][]string{
		"hub.test/app:1":                  {"GET hub.test/v2/", "HEAD hub.test/v2/app/manifests/1"},
		"hub.test/app@" + digest.String(): nil,
	} {
		w.start("hub.test/**:*").file(name, "greeting")
		w.traffic()
		second := w.start("hub.test/**:*")
		second.quota.unpacked.limit = 0
		second.file(name, "greeting")
		if _, requests := w.traffic(); !slices.Equal(requests, want) {
			t.Errorf("%s: asked for %q, want %q", name, requests, want)
		}
		w.start("hub.test/other:*").denies(name, "no pattern")
	}

	w.push("app:1", testenv.File("greeting", "moved"))
	if got := w.start("hub.test/**:*").file("hub.test/app:1", "greeting"); got != "moved" {
		t.Errorf("after the tag moved, the file holds %q", got)
	}

	w.network.Dial = func(context.Context, string) (net.Conn, error) { return nil, errors.New("no network") }
	offline := w.start("hub.test/**:*")
	if got := offline.file("hub.test/app:1", "greeting"); got != "moved" || !strings.Contains(offline.last().Reason, "could not be reached") {
		t.Errorf("offline, the file holds %q and the log has %+v", got, offline.last())
	}
	offline.fails("hub.test/app:2", "no network")
}

func TestAnImageIsHeldUntilTheRunEnds(t *testing.T) {
	w := newWorld(t)
	w.push("app:1", greeting)
	r := w.start("hub.test/**:*")
	r.file("hub.test/app:1", "greeting")
	if removed, _ := w.cache.Entries()[0].Remove(); removed {
		t.Fatal("an image in use was pruned")
	}
	r.Close()
	if removed, err := w.cache.Entries()[0].Remove(); !removed {
		t.Fatalf("the image is still held: %v", err)
	}
	r.fails("hub.test/app:1", "the run is ending")
	w.start("hub.test/**:*").file("hub.test/app:1", "greeting")
}

func TestPruningDropsTheAnswersThatAreUnused(t *testing.T) {
	w := newWorld(t)
	here := state.Workspace{Dirs: dirs.Dirs{State: t.TempDir(), Cache: testenv.TempDir(t)}}
	w.cache = imagebuild.Images(here.Dirs.Cache)
	for _, name := range []string{"used:1", "unused:1"} {
		w.push(name, greeting)
		w.start("hub.test/**:*").file("hub.test/"+name, "greeting")
	}
	longAgo := time.Now().Add(-2 * cache.UnusedFor)
	for _, a := range w.cache.Answers() {
		testenv.Check(t, os.Chtimes(a.Path, longAgo, longAgo))
	}
	w.start("hub.test/**:*").file("hub.test/used:1", "greeting")
	_, err := cache.Prune(t.Context(), here, cache.Pruning{UnusedFor: cache.UnusedFor, MaxBytes: cache.MaxBytes})
	testenv.Check(t, err)

	w.network.Dial = func(context.Context, string) (net.Conn, error) { return nil, errors.New("no network") }
	offline := w.start("hub.test/**:*")
	offline.file("hub.test/used:1", "greeting")
	offline.fails("hub.test/unused:1", "no network")
}

func TestPullsOfOneNameAtOnceAreOne(t *testing.T) {
	w := newWorld(t)
	w.push("app:1", greeting)
	r := w.start("hub.test/**:*")
	r.quota.pulls.limit = 1
	var all sync.WaitGroup
	for range 8 {
		all.Go(func() {
			if _, err := r.Pull(t.Context(), "hub.test/app:1"); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
}

func TestCloseEndsAPullThatStalls(t *testing.T) {
	w := newWorld(t)
	r := w.start("hub.test/**:*")
	w.answer(func(_ http.ResponseWriter, req *http.Request) bool {
		go r.Close()
		<-req.Context().Done()
		return true
	})
	r.fails("hub.test/app:1", "canceled")
}

func TestTheVariantIsThisMachines(t *testing.T) {
	w := newWorld(t)
	variant := func(arch string) mutate.IndexAddendum {
		img := testenv.Image(t, v1.Config{}, testenv.Tar(t, testenv.File("arch", arch)))
		config, _ := img.ConfigFile()
		config.Architecture = arch
		img, _ = mutate.ConfigFile(img, config)
		return mutate.IndexAddendum{Add: img, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: arch}}}
	}
	w.registry.Push(t, "app:both", mutate.AppendManifests(empty.Index, variant("s390x"), variant(runtime.GOARCH)))
	w.registry.Push(t, "app:others", mutate.AppendManifests(empty.Index, variant("s390x"), variant("riscv64")))
	w.registry.Push(t, "app:other", variant("s390x").Add.(v1.Image))
	r := w.start("hub.test/**:*")
	if got := r.file("hub.test/app:both", "arch"); got != runtime.GOARCH {
		t.Errorf("got the image for %s", got)
	}
	r.fails("hub.test/app:others", "has no variant for linux/")
	r.fails("hub.test/app:other", "has no variant for linux/")
}

func TestAMissingImageIsNoDenial(t *testing.T) {
	r := newWorld(t).start("hub.test/**:*")
	err := r.failure("hub.test/app:1", "manifest unknown")
	if e := r.last(); !errors.Is(err, fs.ErrNotExist) || e.Verdict != audit.Allow || e.Status != http.StatusNotFound {
		t.Errorf("got %v and the entry %+v", err, e)
	}
}

func TestALoginIsSpentOnlyIfTheSpecSaysSo(t *testing.T) {
	w := newWorld(t)
	private := w.push("acme/private:1", greeting)
	digest, _ := private.Digest()
	w.storeLogins(`{"auths": {"hub.test": {"username": "me", "password": "sesame"}}}`)
	logins := make(chan string, 100)
	w.answer(func(reply http.ResponseWriter, r *http.Request) bool {
		if _, password, ok := r.BasicAuth(); ok {
			logins <- password
			if strings.Contains(r.URL.Path, "/echo/") {
				http.Error(reply, password, http.StatusBadRequest)
				return true
			}
			return false
		}
		if strings.Contains(r.URL.Path, "/copy/") {
			return false
		}
		reply.Header().Set("Www-Authenticate", `Basic realm="hub"`)
		reply.WriteHeader(http.StatusUnauthorized)
		return true
	})
	bare := testenv.Image(t, v1.Config{Env: []string{"KEY=private"}}) // With no layers, the cached answer is all of it.
	w.registry.Push(t, "acme/bare:1", bare)
	bareDigest, _ := bare.Digest()
	names := []string{"hub.test/acme/private:1", "hub.test/acme/private@" + digest.String(), "hub.test/acme/bare@" + bareDigest.String()}
	refused := func() {
		t.Helper()
		before := len(logins)
		for _, name := range names {
			if err := w.start("hub.test/**:*").failure(name, "containers: login: true"); !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("got %v", err)
			}
		}
		if len(logins) > before {
			t.Error("the login was sent")
		}
	}
	refused()

	approved := w.start("hub.test/**:*")
	approved.config.Containers.Login = true
	for _, name := range names {
		_, err := approved.Pull(t.Context(), name)
		testenv.Check(t, err)
	}
	if err := approved.failure("hub.test/echo/app:1", "400"); strings.Contains(err.Error(), "sesame") {
		t.Errorf("the agent is told the login: %v", err)
	}

	// The image is in the cache now. Neither its name, nor a copy of its manifest without its layers, gets it.
	refused()
	w.registry.Push(t, "copy/app:1", private)
	layers, _ := private.Layers()
	layer, _ := layers[0].Digest()
	w.registry.Intercept(func(reply http.ResponseWriter, r *http.Request) bool {
		if strings.HasSuffix(r.URL.Path, layer.String()) {
			reply.WriteHeader(http.StatusNotFound)
			return true
		}
		return false
	})
	w.start("hub.test/**:*").fails("hub.test/copy/app:1", "no such image")

	w.network.Dial = func(context.Context, string) (net.Conn, error) { return nil, errors.New("no network") }
	for _, name := range names {
		w.start("hub.test/**:*").fails(name, "no network")
	}
}
