package pull

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"net/http"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/agentspec/agentspec/test/testenv"
)

func TestFailedPullsCountToo(t *testing.T) {
	w := newWorld(t)
	w.push("app:1", greeting)
	r := w.start("hub.test/**:*")
	r.file("hub.test/app:1", "greeting")
	for i := range maxPulls - 1 {
		r.fails(fmt.Sprint("hub.test/absent:", i), "manifest unknown")
	}
	w.traffic()
	r.denies("hub.test/app:2", "at most 128 pulls")
	r.file("hub.test/app:1", "greeting")
	if _, requests := w.traffic(); requests != nil {
		t.Errorf("asked for %q", requests)
	}
}

func TestDownloadsAreBoundedTogether(t *testing.T) {
	w := newWorld(t)
	w.push("app:1", testenv.File("big", strings.Repeat("1", 600<<10)))
	layers, _ := w.push("app:2", testenv.File("big", strings.Repeat("2", 600<<10))).Layers()
	second, _ := layers[0].Digest()
	r := w.start("hub.test/**:*")
	r.quota.download.limit = 1 << 20
	r.file("hub.test/app:1", "big")
	r.denies("hub.test/app:2", "can download at most")
	if _, requests := w.traffic(); anyHas(requests, second.String()) {
		t.Error("a layer that cannot fit was asked for")
	}

	w.answer(func(reply http.ResponseWriter, _ *http.Request) bool {
		_, _ = reply.Write(make([]byte, 1<<20))
		return true
	})
	r.denies("hub.test/app:3", "can download at most")
}

func TestWhatImagesUnpackToIsBounded(t *testing.T) {
	var many []testenv.Entry
	for i := range 200 {
		many = append(many, testenv.File(fmt.Sprint(i), ""))
	}
	for name, files := range map[string][]testenv.Entry{
		"one large file":      {testenv.File("zeros", strings.Repeat("\x00", 2<<20))},
		"many empty files":    many,
		"implied directories": {testenv.File(strings.Repeat("d/", 200)+"file", "")},
	} {
		t.Run(name, func(t *testing.T) {
			var packed bytes.Buffer
			z := gzip.NewWriter(&packed)
			_, _ = z.Write(testenv.Tar(t, files...))
			testenv.Check(t, z.Close())
			w := newWorld(t)
			w.registry.Push(t, "app:1", testenv.Image(t, v1.Config{}, packed.Bytes()))
			r := w.start("hub.test/**:*")
			r.quota.unpacked.limit = 1 << 20
			r.denies("hub.test/app:1", "can unpack to at most")
			if left := w.cache.Entries(); left != nil {
				t.Errorf("the cache has %v", left)
			}
		})
	}
}

func TestOnlyALayerCanBeLarge(t *testing.T) {
	w := newWorld(t)
	w.push("app:large", testenv.File("big", strings.Repeat("1", maxReply+1)))
	w.registry.Push(t, "app:wordy", testenv.Image(t, v1.Config{Env: []string{strings.Repeat("x", 1<<20)}}))
	r := w.start("hub.test/**:*")
	r.file("hub.test/app:large", "big")
	r.fails("hub.test/app:wordy", "configuration is larger than")
	w.answer(func(reply http.ResponseWriter, req *http.Request) bool {
		if req.URL.Path != "/v2/" {
			_, _ = reply.Write(make([]byte, maxReply+1))
		}
		return true
	})
	r.fails("hub.test/app:endless", "a reply of more than")
}
