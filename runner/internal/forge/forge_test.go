package forge

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
)

func TestOnlyAFewRequestsAreHeldInMemory(t *testing.T) {
	for _, path := range []string{"/acme/app/git-receive-pack", "/acme/app/info/lfs/objects/batch"} {
		f := testForge()
		serve := func(ctx context.Context, body io.Reader) error {
			r := httptest.NewRequestWithContext(ctx, http.MethodPost, path, body)
			request, _ := f.Read(Server{"g.test", 443}, r)
			return f.Serve(httptest.NewRecorder(), r, request, &server{})
		}
		var stalled sync.WaitGroup
		t.Cleanup(stalled.Wait)
		for range maxHeld {
			body, sender := io.Pipe()
			t.Cleanup(func() { sender.Close() })
			stalled.Go(func() { _ = serve(t.Context(), body) })
			_, _ = sender.Write([]byte("0")) // This returns once the request is being read.
		}
		gone, cancel := context.WithCancel(t.Context())
		cancel()
		if err := serve(gone, http.NoBody); !errors.Is(err, context.Canceled) {
			t.Errorf("one more request for %s is read: %v", path, err)
		}
	}
}

// A movingServer wants ".git" after a repository's name.
type movingServer struct{ server }

func (*movingServer) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	w.Header().Set("Content-Type", receivePack.mediaType("advertisement"))
	if r.URL.Path == "/acme/app/info/refs" {
		http.Redirect(w, r, "https://g.test/acme/app.git/info/refs?"+r.URL.RawQuery, http.StatusMovedPermanently)
	}
	return w.Result(), nil
}

func TestRequestsThatShareAWayFollowItsMoveTogether(t *testing.T) {
	f := testForge()
	var all sync.WaitGroup
	for range 8 {
		all.Go(func() {
			r := httptest.NewRequest(http.MethodGet, "/acme/app/info/refs?service=git-receive-pack", nil)
			request, _ := f.Read(Server{"g.test", 443}, r)
			if err := f.Serve(httptest.NewRecorder(), r, request, &movingServer{}); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
}
