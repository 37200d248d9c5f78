package testenv

import (
	"archive/tar"
	"bytes"
	"cmp"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// An Entry is one member of a layer.
type Entry struct {
	tar.Header
	Content string
}

// File returns a regular file, which is executable.
func File(name, content string) Entry {
	return Entry{tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: 0o755, Size: int64(len(content))}, content}
}

// Dir returns a directory.
func Dir(name string) Entry {
	return Entry{Header: tar.Header{Typeflag: tar.TypeDir, Name: name, Mode: 0o755}}
}

// Symlink returns a symbolic link.
func Symlink(name, target string) Entry {
	return Entry{Header: tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target}}
}

// HardLink returns a hard link.
func HardLink(name, target string) Entry {
	return Entry{Header: tar.Header{Typeflag: tar.TypeLink, Name: name, Linkname: target, Mode: 0o755}}
}

// Tar returns an archive of the entries.
func Tar(t testing.TB, entries ...Entry) []byte {
	t.Helper()
	var b bytes.Buffer
	w := tar.NewWriter(&b)
	for _, e := range entries {
		Check(t, w.WriteHeader(&e.Header))
		_, err := io.WriteString(w, e.Content)
		Check(t, err)
	}
	Check(t, w.Close())
	return b.Bytes()
}

// Image returns an image for this machine with a layer for each archive.
func Image(t testing.TB, config v1.Config, layers ...[]byte) v1.Image {
	t.Helper()
	img, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: runtime.GOARCH, Config: config})
	Check(t, err)
	for _, l := range layers {
		img, err = mutate.AppendLayers(img, static.NewLayer(l, types.DockerUncompressedLayer))
		Check(t, err)
	}
	return img
}

// Busybox returns a layer with the static busybox as the given programs, or as all of them.
func Busybox(t testing.TB, programs ...string) []byte {
	t.Helper()
	path := Require(t, cmp.Or(os.Getenv("AGENTSPEC_TEST_BUSYBOX"), "busybox"))
	binary, err := os.ReadFile(path)
	Check(t, err)
	if len(programs) == 0 {
		list, err := exec.Command(path, "--list").Output()
		if err != nil { // it is for another system
			list = []byte("sh ls cat echo printf env id test sleep sed awk grep find head tr cut dd touch mkdir rm mv ln chmod stat stty tty wget nc httpd base64 setsid yes nproc true")
		}
		programs = strings.Fields(string(list))
	}
	entries := []Entry{File("bin/"+programs[0], string(binary))}
	for _, p := range programs[1:] {
		entries = append(entries, HardLink("bin/"+p, "bin/"+programs[0]))
	}
	return Tar(t, entries...)
}

// A Registry is a real one, on loopback.
type Registry struct {
	Host string

	mu        sync.Mutex
	intercept func(http.ResponseWriter, *http.Request) bool
}

// NewRegistry starts a registry that lasts as long as the test.
func NewRegistry(t testing.TB) *Registry {
	r := &Registry{}
	handler := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		r.mu.Lock()
		intercept := r.intercept
		r.mu.Unlock()
		if intercept == nil || !intercept(w, req) {
			handler.ServeHTTP(w, req)
		}
	}))
	t.Cleanup(server.Close)
	r.Host = server.Listener.Addr().String()
	return r
}

// Intercept lets f answer requests first. It reports whether it did.
func (r *Registry) Intercept(f func(http.ResponseWriter, *http.Request) bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.intercept = f
}

// Push stores an image or an index, and returns its full name.
func (r *Registry) Push(t testing.TB, tag string, img remote.Taggable) string {
	t.Helper()
	ref, err := name.ParseReference(r.Host + "/" + tag)
	Check(t, err)
	Check(t, remote.Push(ref, img))
	return ref.Name()
}
